package dashboard

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rung/rung/e2e/browser"
	"github.com/rung/rung/e2e/harness"
)

// scripted is the configuration of a health script that runs a file, and the function that rewrites that file.
func scripted(c *harness.Cluster, file string) (config string, say func(script string)) {
	say = func(script string) { c.WriteFile(file, script+"\n") }
	return "health: {interval: 100ms, scripts: [{name: fan, interval: 100ms, command: 'sh " + c.WriteFile(file, "true\n") + "'}]}\n", say
}

func TestNoFaultIsHiddenOrGreen(t *testing.T) {
	t.Parallel()
	const name = "compute-0417.row-12.hall-b.frankfurt.research.example.org"
	c := harness.New(t)
	data := filepath.Dir(c.WriteFile("data/file", ""))
	rmConfig, rmSays := scripted(c, "rm-script")
	config, nodeSays := scripted(c, "script")
	rm := c.StartRM(rmConfig + "node_expiry: 4s")
	agent := c.StartAgent(name, config+"mounts: [{path: "+data+", users: '*'}]")
	ui, page := open(c)
	page.Expect("main", "The one node is ready")
	rmSays("echo the RM is too hot; exit 2")
	page.Expect("main", "The RM needs attention", "the RM is too hot")
	page.Await(`!document.querySelector(".notice.ready")`)
	page.Shot("cluster-rm-fault")
	rmSays("true")
	nodeSays("echo the fan is slow; exit 1")
	page.Expect(".notice.warning", "1 of 1 node needs attention", "the fan is slow")
	page.Expect(".tile.warning")
	nodeSays("true")

	if err := os.Rename(data, data+".away"); err != nil {
		t.Fatal(err)
	}
	page.Expect(".notice.warning", "needs attention", "the mount "+data+" is broken")
	page.Shot("cluster-broken-mount")
	page.Resize(browser.Narrow)
	for _, path := range []string{"/", "/nodes"} {
		page.Open(ui.Origin + path)
		page.Expect("td.wide", "is broken")
		page.Await(`document.querySelector("td.wide").getBoundingClientRect().right <= innerWidth && document.body.scrollWidth <= innerWidth`)
	}
	page.Resize(browser.Wide)
	page.Shot("nodes")
	page.Open(ui.Origin + "/jobs/" + c.Submit("--mount", data, "--", "true"))
	page.Expect(".notice.pending", "the mount "+data+" is broken on")

	c.Must("drain", name, "--reason", "new fan")
	nodeSays("echo the fan has stopped; exit 2")
	page.Open(ui.Origin + "/nodes/" + name)
	page.Expect(".conditions", "the fan has stopped", "drained by root: new fan")
	agent.Kill()
	page.Expect("h1", "lost")
	page.Expect(".conditions", "silent", "the fan has stopped", "as last reported", "drained by root: new fan")
	page.Lacks("main", "forget")
	page.Shot("node-lost")
	heard := page.Eval(`document.querySelector(".stat:last-child p.dim").innerText`)
	rm.Kill()
	c.WaitRM(rm.Start())
	page.Open(ui.Origin + "/nodes/" + name)
	page.Expect("main", "Last heard at", heard)
	page.Expect(card("Checks"), "As last reported", "the fan has stopped")
}

func TestAThrottledNodeIsNotGreen(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("blacklist: {first_pause: 5m}")
	for name, command := range map[string]string{"sound": "sleep 600", "failing": "false"} {
		c.StartAgent(name, "env: {WORK: '"+command+"'}")
	}
	c.Submit("--count", "40", "--retries", "3", "--", "sh", "-c", "exec $WORK")
	_, page := open(c)
	page.Expect(".notice.warning", "1 of 2 nodes needs attention", "failing")
	page.Click(".tile.warning")
	page.Expect(".conditions", "rung pardon failing")
	page.Shot("node-throttled")
}

func TestDrainsInTwoTabsMaintenanceAndANodeOfWhichNothingIsKnown(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	gpus := c.WriteFile("cdi/gpus.yaml", `{cdiVersion: 0.5.0, kind: example.com/gpu, devices: [{name: '0', containerEdits: {deviceNodes: [{path: /dev/gpu0, hostPath: /dev/full}]}}]}`)
	rm, agent := c.StartRM(""), c.StartAgent("n1", "resources: {licence: 4}\ncdi_dirs: ["+filepath.Dir(gpus)+"]")
	ui, first := open(c)
	second := first.Tab(t)
	for _, tab := range []*browser.Page{first, second} {
		tab.Open(ui.Origin + "/nodes/n1")
		tab.Expect("main", "GPUs allotted", "0 of 1", "licence allotted", "0 of 4", "sampled")
		tab.Click("#drain")
	}
	first.Press("new disks\t30\r")
	first.Expect("h1", "draining")
	second.Press("something else\r")
	second.Expect("dialog", "n1 had a drain already", "by root, with a deadline at", "new disks")
	second.Click(confirm)
	second.Expect(".notice", "drained by root: new disks", "The tasks that remain are moved at")
	c.Must("resume", "n1")

	start := time.Now().AddDate(0, 0, 3).Format(time.DateOnly)
	second.Click("#plan-maintenance")
	second.Eval(`document.querySelector("[name=start]").value = "` + start + `T08:00"`)
	second.Type("[name=hours]", "1.5")
	second.Shot("node-plan")
	second.Type("[name=reason]", "firmware\r")
	second.Expect(card("Maintenance"), start+" 08:00:00", start+" 09:30:00", "firmware")
	second.Shot("node-maintenance")
	second.Click("#cancel-maintenance")
	second.Click(confirm)
	second.Await(`!document.querySelector(".notice")`)

	rm.Kill()
	agent.Kill()
	c.WaitRM(rm.Start())
	second.Expect("main", "Its last contact is unknown")
	second.Lacks("main", "No check is failing", "Last heard")
}

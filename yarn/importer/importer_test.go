package importer_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rung/rung/cmd/rungd/agentfile"
	"github.com/rung/rung/rmlite"
	"github.com/rung/rung/yarn/conf"
	"github.com/rung/rung/yarn/importer"
)

// properties makes a file from lines of NAME=VALUE.
func properties(prefix, lines string) string {
	var all conf.Properties
	for line := range strings.Lines(lines) {
		if name, value, ok := strings.Cut(strings.Trim(line, "\t\n"), "="); ok {
			all = append(all, conf.Property{Name: prefix + name, Value: value})
		}
	}
	return string(all.Encode())
}

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// imported also checks that the daemons accept both files.
func imported(t *testing.T, files map[string]string) (rm, agent, left string) {
	t.Helper()
	result, err := importer.Import(folder(t, files))
	if err != nil {
		t.Fatal(err)
	}
	out := folder(t, map[string]string{"rm.yaml": string(result.RM), "agent.yaml": string(result.Agent)})
	if _, err := rmlite.LoadConfig(filepath.Join(out, "rm.yaml")); err != nil {
		t.Errorf("%v\n%s", err, result.RM)
	}
	if _, err := agentfile.Load(filepath.Join(out, "agent.yaml")); err != nil {
		t.Errorf("%v\n%s", err, result.Agent)
	}
	return string(result.RM), string(result.Agent), fmt.Sprint(result.Left)
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if strings.TrimSpace(got) != strings.TrimSpace(want) {
		t.Errorf("got\n%s\nwant%s", got, want)
	}
}

func lists(t *testing.T, left string, names ...string) {
	t.Helper()
	for _, name := range names {
		if !strings.Contains(left, name) {
			t.Errorf("%q is not listed in %s", name, left)
		}
	}
}

func TestTheCapacitySchedulersPercentagesBecomeSharesOfTheCluster(t *testing.T) {
	text := properties("yarn.scheduler.capacity.", `
		root.queues=lab, ops
		root.acl_submit_applications= 
		root.maximum-application-lifetime=7200
		root.lab.capacity=60
		root.lab.maximum-capacity=80
		root.lab.acl_submit_applications= root
		root.lab.queues=a,b
		root.lab.a.capacity=25
		root.lab.a.maximum-capacity=50
		root.lab.a.user-limit-factor=2
		root.lab.a.acl_submit_applications=ann,bob
		root.lab.a.default-application-lifetime=600
		root.lab.b.capacity=75
		root.lab.b.state=STOPPED
		root.lab.b.maximum-applications=5
		root.ops.capacity=40
		root.ops.user-limit-factor=-1
		root.ops.maximum-application-lifetime=-1
		maximum-am-resource-percent=0.2
		queue-mappings=u:ann:a, g:root:root.lab.b, u:%user:%primary_group`)
	const want = `
scheduling:
  master_share: 0.2
  default_queues:
    - users: [ann]
      queue: lab.a
    - users: ['@root']
      queue: lab.b
  queues:
    - name: lab
      weight: 60
      guarantee_share: 0.6
      cap_share: 0.8
      queues:
        - name: a
          weight: 25
          guarantee_share: 0.15
          cap_share: 0.4
          user_cap_share: 0.3
          users: ['@root', ann, bob]
          default_time: 10m0s
          max_time: 2h0m0s
        - name: b
          weight: 75
          guarantee_share: 0.45
          user_cap_share: 0.45
          users: ['@root']
          max_time: 2h0m0s
          state: closed
    - name: ops
      weight: 40
      guarantee_share: 0.4
      users: []`
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n\r\n")} {
		rm, _, left := imported(t, map[string]string{"capacity-scheduler.xml": saved})
		same(t, rm, want)
		lists(t, left, "root.lab.b.maximum-applications", "u:%user:%primary_group", "yarn.acl.enable")
	}
}

func TestAnyTreeOfCapacitiesGivesAConfigurationThatLoads(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		var lines strings.Builder
		var grow func(path string, depth int)
		grow = func(path string, depth int) {
			weights, sum := rapid.SliceOfN(rapid.IntRange(0, 9), 1, 3).Draw(r, "weights"), 0
			names := []string{"a", "b", "c"}[:len(weights)]
			fmt.Fprintf(&lines, "%s.queues=%s\n", path, strings.Join(names, ","))
			for _, weight := range weights {
				sum += weight
			}
			for i, name := range names {
				percent := 100 * float64(weights[i]) / float64(max(sum, 1))
				fmt.Fprintf(&lines, "%s.%s.capacity=%.2f\n", path, name, percent)
				fmt.Fprintf(&lines, "%s.%s.maximum-capacity=%.2f\n", path, name, rapid.Float64Range(max(percent, 1), 100).Draw(r, "most"))
				if depth < 2 && rapid.Bool().Draw(r, "parent") {
					grow(path+"."+name, depth+1)
				}
			}
		}
		grow("root", 0)
		imported(t, map[string]string{"capacity-scheduler.xml": properties("yarn.scheduler.capacity.", lines.String())})
	})
}

func TestTheFairSchedulersAllocationsBecomeQueues(t *testing.T) {
	rm, _, left := imported(t, map[string]string{
		"yarn-site.xml": properties("yarn.", `
			resourcemanager.scheduler.class=org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler
			scheduler.fair.allocation.file=/elsewhere/pools.xml`),
		"capacity-scheduler.xml": "unused",
		"pools.xml": `<allocations>
			<queueMaxResourcesDefault>50%</queueMaxResourcesDefault>
			<queue name="lab"><weight>2.5</weight><minResources>1024 mb,0vcores</minResources><maxResources>vcores=8, memory-mb=9000</maxResources>
				<pool name="a"><minResources>2048mb 2vcores</minResources><aclSubmitApps>ann</aclSubmitApps><maxRunningApps>3</maxRunningApps></pool>
			</queue>
			<queue name="off"><maxResources>0 mb, 0 vcores</maxResources></queue>
			<defaultMinSharePreemptionTimeout>60</defaultMinSharePreemptionTimeout>
			<queuePlacementPolicy><rule name="specified"/><rule name="primaryGroup"/><rule name="default" queue="root.lab.a"/></queuePlacementPolicy>
		</allocations>`,
	})
	same(t, rm, `
scheduling:
  preempt_after: 1m0s
  default_queues:
    - users: ['*']
      queue: lab.a
  queues:
    - name: lab
      weight: 2.5
      cap: {cpu: 8, memory: 9000MiB}
      queues:
        - name: a
          guarantee: {cpu: 2, memory: 2GiB}
          cap_share: 0.5
          users: [ann]
    - name: "off"
      state: paused
    - name: default
      cap_share: 0.5`)
	lists(t, left, "minResources of root.lab ", "maxRunningApps of root.lab.a", "placement rule primaryGroup", "capacity-scheduler.xml")
}

func TestSiteSettingsGoToTheRMAndTheAgentsAndNoValueIsListed(t *testing.T) {
	table := filepath.Join(folder(t, map[string]string{"racks": "n1 /r1\n"}), "racks")
	rm, agent, left := imported(t, map[string]string{
		"core-site.xml": properties("", `
			hadoop.tmp.dir=/data
			net.topology.node.switch.mapping.impl=org.apache.hadoop.net.TableMapping
			net.topology.script.file.name=/unused
			net.topology.table.file.name=`+table),
		"yarn-site.xml": properties("yarn.", `
			admin.acl=ann root
			nm.liveness-monitor.expiry-interval-ms=60000
			nodemanager.resource.memory-mb=8192
			nodemanager.resource.cpu-vcores=-1
			nodemanager.local-dirs=file://${hadoop.tmp.dir}/a, /disk2/
			nodemanager.log-dirs=${yarn.log.dir}/userlogs
			nodemanager.aux-services=mapreduce_shuffle,spark_shuffle
			nodemanager.health-checker.script.path=/bin/true
			nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage=80
			resourcemanager.zk-auth=digest:hunter2`),
	})
	same(t, rm, "admins: [ann, '@root']\nnode_expiry: 1m0s\nracks:\n  table: "+table)
	same(t, agent, `
memory: 8GiB
work_dirs:
  - /data/a/rung
  - /disk2/rung
yarn:
  enabled: true
health:
  disk:
    unhealthy_above: 80%
    healthy_below: 76%
  scripts:
    - name: script
      command: [/bin/true]
      style: hadoop
      interval: 10m0s`)
	lists(t, left, "net.topology.script.file.name", "log-dirs", "aux-services", "zk-auth")
	if strings.Contains(left, "hunter2") {
		t.Errorf("a value is listed: %s", left)
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	capacity := func(lines string) map[string]string {
		return map[string]string{"capacity-scheduler.xml": properties("yarn.scheduler.capacity.", lines)}
	}
	for want, files := range map[string]map[string]string{
		"has none of yarn-site.xml":              {},
		`root.a.capacity: "half" is not`:         capacity("root.queues=a\nroot.a.capacity=half"),
		`"ann:a" is neither`:                     capacity("root.queues=a\nqueue-mappings=ann:a"),
		`maxResources of root.a: "10" is not an`: {"fair-scheduler.xml": `<allocations><queue name="a"><maxResources>10</maxResources></queue></allocations>`},
		"nest more than 16":                      {"fair-scheduler.xml": "<allocations>" + strings.Repeat(`<queue name="a">`, 17) + strings.Repeat("</queue>", 17) + "</allocations>"},
		"not with <allocations>":                 {"fair-scheduler.xml": "<configuration/>"},
	} {
		if _, err := importer.Import(folder(t, files)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

//go:build yarn

package yarn

import (
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/yarn/conf"
)

func siteFile(name, value string) string {
	return string(conf.Properties{{Name: name, Value: value}}.Encode())
}

func TestShortTheCommandsExitCodeAndSignalsPassThrough(t *testing.T) {
	ada := newSite(t).user("ada")
	for script, want := range map[string]int{"exit 0": 0, "exit 7": 7, "kill -9 $$": 137} {
		if code := ada.yarn("sh", "-c", script).wait(); code != want {
			t.Errorf("%s gave %d, want %d", script, code, want)
		}
	}
	if code := ada.start("rung", "yarn", "--", "no-such-program").wait(); code != 127 {
		t.Errorf("a missing program gave %d", code)
	}
	// Under nohup the command would inherit an ignored SIGHUP. It inherits the default for one that is caught here.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	for _, sent := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		p := ada.yarn("sh", "-c", `trap 'exit 42' TERM INT HUP; echo ready; while :; do sleep 0.05; done`)
		p.awaitLine()
		check(t, p.cmd.Process.Signal(sent))
		if code := p.wait(); code != 42 {
			t.Errorf("after %s it gave %d", sent, code)
		}
	}
	if left, _ := filepath.Glob(ada.home + "/rung-yarn-*"); len(left) > 0 {
		t.Errorf("it left %q", left)
	}
}

func TestShortTheUsersOtherSettingsAreKeptAndKerberosIsRefused(t *testing.T) {
	ada := newSite(t).user("ada")
	dir := filepath.Dir(ada.write("conf/core-site.xml", siteFile("fs.defaultFS", "hdfs://warehouse")))
	ada.write("conf/yarn-site.xml", siteFile("yarn.resourcemanager.address", "old:8032"))
	p := ada.start("HADOOP_CONF_DIR="+dir, "rung", "yarn", "--", "sh", "-c", `cat "$HADOOP_CONF_DIR"/*.xml`).succeed()
	if text := p.output(); !strings.Contains(text, "hdfs://warehouse") || strings.Contains(text, "old:8032") {
		t.Errorf("the command saw:\n%s", text)
	}

	ada.write("conf/core-site.xml", siteFile("hadoop.security.authentication", " Kerberos\n"))
	ada.start("HADOOP_CONF_DIR="+dir, "rung", "yarn", "--", "touch", "ran").fail("core-site.xml: Rung does not support Kerberos")
	ada.start("HADOOP_CONF_DIR=/nowhere", "rung", "yarn", "--", "touch", "ran").fail("mend or unset HADOOP_CONF_DIR")
	if _, err := os.Stat(ada.home + "/ran"); err == nil {
		t.Error("the command ran")
	}
}

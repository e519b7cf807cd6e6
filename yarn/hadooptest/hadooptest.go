// Package hadooptest gives tests the real Hadoop clients that e2e/yarn/install.sh installs.
package hadooptest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rung/rung/internal/testenv"
)

const prefix = "/opt/rung-test/yarn"

// A Release is a version of Hadoop's clients, as one version of Spark brings them.
type Release struct {
	Name  string
	spark string
	java  string
}

// The newest and the oldest release that Rung serves.
var (
	Newest = Release{Name: "3.4", spark: "spark-4.1.2", java: "java"}
	Oldest = Release{Name: "2.7", spark: "spark-2.4.6", java: prefix + "/java-8/bin/java"}
)

// Jars returns the folder of the release's jars.
func (r Release) Jars(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(prefix, r.spark, "jars")
	if _, err := os.Stat(dir); err != nil {
		testenv.Missing(t, "Hadoop "+r.Name+" is not in "+dir+"; e2e/yarn/install.sh installs it")
	}
	return dir
}

// Command prepares a main class to run with the configuration in confDir. The test must have a network of its own.
func (r Release) Command(t testing.TB, confDir, class string, args ...string) *exec.Cmd {
	t.Helper()
	testenv.NeedNamespaces(t)
	ctx, cancel := context.WithTimeout(t.Context(), 4*testenv.Patience)
	t.Cleanup(cancel)
	flags := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", confDir + ":" + r.Jars(t) + "/*", class}
	return exec.CommandContext(ctx, testenv.Need(t, r.java), append(flags, args...)...)
}

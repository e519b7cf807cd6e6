//go:build frameworks

package frameworks

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

const (
	executor = "org.apache.spark.executor.CoarseGrainedExecutorBackend\x00--driver-url"
	examples = sparkHome + "/examples/src/main/python/"
	// sparkCores makes an executor take a whole node.
	sparkCores = "1"
)

func (s *site) spark(dir, program string, args ...string) *process {
	return s.start(dir, append([]string{"SPARK_HOME=" + sparkHome, "PYSPARK_PYTHON=" + python + "/bin/python", "SPARK_LOCAL_IP=" + s.edge,
		sparkHome + "/bin/" + program}, args...)...)
}

func (s *site) localSpark(dir, program string, args ...string) *process {
	return s.spark(dir, program, append([]string{"--master", "local[2]", "--conf", "spark.ui.enabled=false"}, args...)...).succeed()
}

func (s *site) rungSpark(dir, program string, args ...string) *process {
	return s.spark(dir, program, append([]string{"--master", "spark-rung", "--driver-class-path", filepath.Join(s.Bin, "rung-spark.jar")}, args...)...)
}

// twoExecutors makes the driver wait for both, so that a short job uses both nodes.
func twoExecutors(args ...string) []string {
	return append([]string{"--conf", "spark.executor.instances=2", "--conf", "spark.scheduler.minRegisteredResourcesRatio=1"}, args...)
}

func (s *site) withMount() string { return "spark.rung.flags=--mount " + s.shared.Mount() }

func TestSparkPiNeedsOnlyAMasterAndAClassPath(t *testing.T) {
	s := newSite(t, sparkCores)
	local, onRung := s.localSpark("", "spark-submit", examples+"pi.py", "10"), s.rungSpark("", "spark-submit", examples+"pi.py", "10").succeed()
	for _, run := range []*process{local, onRung} { // The points are random.
		var pi float64
		if _, err := fmt.Sscanf(strings.Join(run.lines, ""), "Pi is roughly %f", &pi); err != nil || math.Abs(pi-math.Pi) > 0.02 {
			t.Fatalf("got %q", run.lines)
		}
		run.lines = []string{"near enough"}
	}
	sameAnswer(t, local, onRung)
	s.Wait("1", "succeeded")
	s.usedBothNodes("1")
	nothingLeft(t, executor, "rung\x00pool")
}

func (s *site) corpus() string {
	dir := s.newDir()
	s.check(os.CopyFS(dir, os.DirFS(s.source("examples/wordcount/corpus"))))
	return dir
}

func TestSparkWordCount(t *testing.T) {
	s := newSite(t, sparkCores)
	corpus := s.corpus()
	local := s.localSpark("", "spark-submit", examples+"wordcount.py", corpus)
	onRung := s.rungSpark("", "spark-submit", twoExecutors("--conf", s.withMount(), examples+"wordcount.py", corpus)...).succeed()
	slices.Sort(local.lines)
	slices.Sort(onRung.lines)
	sameAnswer(t, local, onRung)
	s.usedBothNodes("1")
}

func (s *site) salesScript() []string {
	// Hive's staging directories take their mode from this, and the executors write there.
	return []string{"--conf", "spark.hadoop.fs.permissions.umask-mode=000", "-f", s.source("examples/spark/sales.sql")}
}

func TestHiveQLThroughSparkSQL(t *testing.T) {
	s := newSite(t, sparkCores)
	args := s.salesScript()
	local := s.localSpark(s.newDir(), "spark-sql", args...)
	dir := s.newDir()
	onRung := s.rungSpark(dir, "spark-sql", twoExecutors(append(args, "--conf", s.withMount())...)...).succeed()
	sameAnswer(t, local, onRung)
	partitions, _ := filepath.Glob(dir + "/spark-warehouse/sales/year=*")
	// Lima's sales of 2024 are 1, 7, 13 and so on to 9997.
	if len(partitions) != 3 || !slices.Contains(onRung.lines, fmt.Sprint("Lima\t2024\t1667\t", 1667*(1+9997)/2)) {
		t.Errorf("got %q from %v", onRung.lines, partitions)
	}
	s.usedBothNodes("1")
}

func TestASparkShuffleSurvivesTheLossOfAnExecutorAndOfTheRM(t *testing.T) {
	s := newSite(t, sparkCores)
	script := s.source("examples/spark/shuffle.py")
	local := s.localSpark("", "spark-submit", script)
	run := s.rungSpark("", "spark-submit", twoExecutors(script, s.gate("go"))...).awaitLine()
	s.checkSparkSecret()

	s.restart("rm")
	s.kill(processes(executor)[0])
	testenv.Eventually(t, "another executor to take its place", func() bool { return len(s.runningExecutors("1", "executor-3")) == 1 })
	s.restart("rm")
	s.shared.Open("go")
	sameAnswer(t, local, run.succeed())
	if status := s.Wait("1", "succeeded"); status.Count("failed") != 1 {
		t.Errorf("only the executor that was killed should fail: %+v", status)
	}
	s.usedBothNodes("1")
}

func (s *site) checkSparkSecret() {
	s.T.Helper()
	secret := variable(processes(executor)[0], "_SPARK_AUTH_SECRET")
	if len(secret) < 32 || len(processes(secret)) > 0 || len(processes("-Dspark.authenticate=true")) != 2 {
		s.T.Errorf("authentication is off, or its secret %q is on the command line of %v", secret, processes(secret))
	}
	line, err := os.ReadFile(processes(executor)[0] + "/cmdline")
	s.check(err)
	words := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	stranger := s.start("", append([]string{"_SPARK_AUTH_SECRET=wrong", "SPARK_LOCAL_IP=127.0.0.1"}, words...)...)
	if err := stranger.wait(); err == nil || !strings.Contains(stranger.messages(), "SaslException") {
		s.T.Errorf("an executor with another secret should be turned away, but got %v", err)
	}
}

// runningExecutors returns none while the RM is away.
func (s *site) runningExecutors(job, prefix string) []harness.Task {
	if s.Rung("status", job).Code != 0 {
		return nil
	}
	return slices.DeleteFunc(s.Status(job).Tasks, func(task harness.Task) bool {
		return task.State != "running" || !strings.HasPrefix(task.Stage, prefix)
	})
}

func TestSparkGivesBackIdleExecutorsAndTheyHonourHadoopsConfiguration(t *testing.T) {
	s := newSite(t, sparkCores)
	s.check(os.WriteFile(filepath.Join(s.shared.Dir, "core-site.xml"),
		[]byte("<configuration><property><name>site</name><value>from the admin</value></property></configuration>"), 0o644))
	// Only an executor's JVM has the file on its class path.
	const query = `java_method('java.lang.ClassLoader', 'getSystemResource', 'core-site.xml')`
	run := s.rungSpark("", "spark-submit", "--conf", s.withMount(), "--conf", "spark.dynamicAllocation.executorIdleTimeout=2s", s.WriteFile("idle.py", `
import os, sys, time
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
assert spark.sparkContext.uiWebUrl is None
for gate in sys.argv[1:]:
    while not os.path.exists(gate):
        time.sleep(0.1)
    print(spark.sql("SELECT `+query+` FROM range(1)").collect()[0][0], flush=True)
`), s.gate("first"), s.gate("second"), s.gate("never"))
	for _, gate := range []string{"first", "second"} {
		s.shared.Open(gate)
		if got := run.awaitLine().lines; got[len(got)-1] != "file:"+s.shared.Dir+"/core-site.xml" {
			t.Errorf("got %q", got)
		}
		testenv.Eventually(t, "the idle executors to go", func() bool { return len(s.runningExecutors("1", "executor")) == 0 })
	}
	s.check(run.cmd.Process.Kill())
	s.Wait("1", "succeeded")
	nothingLeft(t, executor, "rung\x00pool")
}

func TestSparkSaysWhyItsExecutorsCannotStart(t *testing.T) {
	s := newSite(t, sparkCores)
	run := s.rungSpark("", "spark-submit", "--conf", "spark.executorEnv.SPARK_HOME=/nowhere", "--conf", "spark.ui.enabled=true", s.source("examples/spark/shuffle.py"))
	if err := run.wait(); err == nil || !strings.Contains(run.messages(), "`rung logs 1 --failed` shows why") {
		t.Errorf("got %v", err)
	}
	if !strings.Contains(run.messages(), "service 'SparkUI'") {
		t.Error("the web UI was asked for, and did not start")
	}
	if logs := s.Rung("logs", "1", "--failed"); !strings.Contains(logs.Stderr+logs.Stdout, "Spark is not at /nowhere") {
		t.Errorf("got %+v", logs)
	}
}

func TestASparkDriverCanBeAnApplicationMaster(t *testing.T) {
	s := newSite(t, "2.5")
	run := s.start("", "rung", "run", "--master", "--memory", "2GiB", "--file", filepath.Join(s.Bin, "rung-spark.jar"), "--file", s.source("examples/spark/shuffle.py"),
		"--env", "SPARK_HOME="+sparkHome, "--env", "PYSPARK_PYTHON="+python+"/bin/python", "--env", "SPARK_LOCAL_IP=127.0.0.1", "--",
		sparkHome+"/bin/spark-submit", "--master", "spark-rung", "--driver-class-path", "rung-spark.jar", "--conf", "spark.executor.instances=1", "shuffle.py").succeed()
	if !slices.Equal(run.lines, shuffleAnswer()) {
		t.Errorf("got %q", run.lines)
	}
	s.usedBothNodes("1")
}

func shuffleAnswer() []string {
	var sum uint64
	for n := range uint64(200_000) {
		sum += n % 1000 * n * n
	}
	return []string{"keys 1000", fmt.Sprint("checksum ", sum)}
}

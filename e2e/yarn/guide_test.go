//go:build yarn

package yarn

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// A guide is a page whose commands need Hadoop's programs, so that e2e/manual cannot run them.
type guide string

const (
	sparkGuide     guide = "docs/guides/spark-hive.md"
	mapReduceGuide guide = "docs/guides/mapreduce.md"
	movingGuide    guide = "docs/guides/from-yarn.md"
)

var fencedBlock = regexp.MustCompile("(?ms)^```[^\n]*\n(.*?)\n```$")

// block returns the text of the one fenced block that holds some words, which may be in its opening line.
func (g guide) block(t *testing.T, words string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), string(g)))
	check(t, err)
	blocks := slices.DeleteFunc(fencedBlock.FindAllStringSubmatch(string(page), -1), func(block []string) bool {
		return !strings.Contains(block[0], words)
	})
	if len(blocks) != 1 {
		t.Fatalf("%s has %d blocks that hold %q, want 1", g, len(blocks), words)
	}
	return blocks[0][1]
}

// save writes the block that has a file's name as its title.
func (g guide) save(t *testing.T, u *user, name string) {
	t.Helper()
	u.write(name, g.block(t, fmt.Sprintf("title=%q", name))+"\n")
}

// paste runs commands in a shell that has Spark, Hadoop and Hive on its PATH. They must all succeed.
func (u *user) paste(commands string, variables ...string) *process {
	u.T.Helper()
	u.need(spark4.home)
	path := []string{u.Bin, spark4.home + "/bin", hadoopHome + "/bin", hiveHome + "/bin", "/usr/bin:/bin"}
	return u.start(slices.Concat(variables, []string{
		"PATH=" + strings.Join(path, ":"), "SPARK_HOME=" + spark4.home, "JAVA_TOOL_OPTIONS=" + quickJava + " -Djava.io.tmpdir=" + u.home,
		"bash", "-ec", commands,
	})...).succeed()
}

// pasteWithHadoop is paste for a user whose variables name the site's Hadoop.
func (u *hadoopUser) pasteWithHadoop(commands string, variables ...string) *process {
	u.T.Helper()
	return u.paste(commands, slices.Concat(hadoop27, []string{"HADOOP_HOME=" + hadoopHome, "HADOOP_CONF_DIR=" + u.hdfs.confDir}, variables)...)
}

// newGuidedSite has nodes that get Hadoop and the shuffle service only from the MapReduce guide's agent.yaml.
func newGuidedSite(t *testing.T) *hadoopSite {
	t.Helper()
	installed := strings.NewReplacer("/usr/lib/jvm/java-8-openjdk-amd64", java8, "/opt/hadoop", hadoopHome)
	agent := installed.Replace(mapReduceGuide.block(t, "```yaml")) + "\n"
	return newHadoopSite(t, hadoopSettings{settings: settings{agent: agent}, noShuffle: true, noHadoop: true})
}

// hasRows compares the lines of a text, in any order.
func (s *site) hasRows(text string, want ...string) {
	s.T.Helper()
	if got := sortedLines(strings.TrimSpace(text)); got != sortedLines(strings.Join(want, "\n")) {
		s.T.Errorf("the rows are %q, want %q", got, want)
	}
}

func TestShortTheSparkGuidesFirstExamplePrintsWhatItShows(t *testing.T) {
	ada, dev := newSite(t).user("ada"), harness.Dev(t, "--cpu", "2", "--memory", "4GiB")
	sparkGuide.save(t, ada, "total.py")
	printed := ada.paste(sparkGuide.block(t, "rung logs 1 master"), "RUNG_ADDR="+dev.Addr).output()
	if want := sparkGuide.block(t, "```text"); printed != want {
		t.Errorf("the commands printed %q, and the guide shows %q", printed, want)
	}
	dev.Wait("1", "succeeded")
}

func TestTheSparkGuidesQueryReadsAndWritesAMount(t *testing.T) {
	const team = 61100
	data := testenv.ShortDir(t)
	check(t, os.Chown(data, 0, team))
	check(t, os.Chmod(data, 0o770|os.ModeSetgid))
	check(t, os.WriteFile(data+"/sales.csv", []byte("tea,3\njam,5\ntea,4\n"), 0o644))
	ada := newSiteWith(t, settings{agent: fmt.Sprintf("mounts: [{path: %s, users: ada, writable: true, group: %d}]", data, team)}).user("ada")
	ada.groups = []uint32{team}
	ada.write("sales.sql", fmt.Sprintf(`
		CREATE TEMPORARY VIEW sales (item STRING, cents INT) USING csv OPTIONS (path '%s/sales.csv');
		INSERT OVERWRITE DIRECTORY '%[1]s/totals' USING csv SELECT item, sum(cents) FROM sales GROUP BY item;`, data))
	ada.paste(strings.ReplaceAll(sparkGuide.block(t, "--mount"), "/data", data))
	ada.Wait("1", "succeeded")
	ada.hasRows(ada.paste("cat "+data+"/totals/part-*").output(), "jam,5", "tea,7")
}

func TestTheSparkGuidesProgramReadsAndWritesHDFS(t *testing.T) {
	s := newHadoopSite(t, hadoopSettings{noShuffle: true, noHadoop: true})
	ada := s.user("ada")
	ada.put("data/shops/all", []byte("1,Porto\n2,Leeds\n"))
	ada.put("data/sales/may", []byte("1,tea,3\n2,jam,5\n1,tea,4\n"))
	ada.copyIn("sales.py")
	ada.paste(strings.ReplaceAll(sparkGuide.block(t, "hdfs://"), "/etc/hadoop/conf", s.confDir))
	s.Wait("1", "succeeded")
	s.hasRows(ada.pasteWithHadoop("hadoop fs -cat 'result/part-*'").output(), "Leeds,jam,5", "Porto,tea,7")
}

func TestTheSparkGuidesDynamicAllocationStartsWithNoExecutor(t *testing.T) {
	ada := newSite(t).user("ada")
	sparkGuide.save(t, ada, "total.py")
	run := ada.paste(sparkGuide.block(t, "dynamicAllocation"))
	ada.holds(run.output(), sparkGuide.block(t, "```text"))
	ada.holds(run.messages(), "Using initial executors = 0")
	ada.Wait("1", "succeeded")
}

func TestTheHiveGuidesQueryRunsAsAJob(t *testing.T) {
	s := newGuidedSite(t)
	ada := s.user("ada")
	ada.put("sales/may", []byte("tea,3\njam,5\ntea,4\n"))
	ada.write("report.sql", `
		CREATE EXTERNAL TABLE sales (item STRING, cents INT) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION '/user/ada/sales';
		SELECT item, sum(cents) FROM sales GROUP BY item;`)
	run := ada.pasteWithHadoop(sparkGuide.block(t, "report.sql"), ada.configureHive("/user/ada/warehouse"))
	s.hasRows(run.output(), "jam\t5", "tea\t7")
	s.Wait("1", "succeeded")
}

func TestTheMapReduceGuidesStreamingJobCountsWordsOnHDFS(t *testing.T) {
	s := newHadoopSite(t, hadoopSettings{noShuffle: true, noHadoop: true})
	ada, words := s.user("ada"), tally{}
	for name, text := range words.texts("2026-01", "2026-02") {
		ada.put("logs/"+name, text)
	}
	ada.put("logs/2025-12", []byte("too old\n"))
	check(t, s.files.Rename("/user/ada/logs", "/logs"))
	mapReduceGuide.save(t, ada.user, "map.sh")
	mapReduceGuide.save(t, ada.user, "sum.sh")
	ada.pasteWithHadoop(mapReduceGuide.block(t, "hdfs://"))
	ada.counted("counts", words)
}

func TestTheMapReduceGuidesJavaJobCountsWordsAndShowsItsLogs(t *testing.T) {
	s := newGuidedSite(t)
	ada, words := s.user("ada"), tally{}
	ada.put("in/a", words.texts("a")["a"])
	ada.start("cp", programs, "wordcount.jar").succeed()
	run := ada.pasteWithHadoop(mapReduceGuide.block(t, "hadoop jar"))
	ada.counted("out", words)
	id := s.mapReduceID("1")
	s.holds(run.messages(), "Running job: "+id)

	thisJob := strings.NewReplacer("job_1001234567890_0042", id, "42", "1")
	look := ada.pasteWithHadoop(thisJob.Replace(mapReduceGuide.block(t, "mapred job")))
	s.holds(look.output(), "Job state: SUCCEEDED")
	s.holds(look.messages(), "Created MRAppMaster", "org.apache.hadoop.mapred.MapTask")
}

func TestTheMovingGuidesApplicationRunsOnRung(t *testing.T) {
	ada := newSite(t).user("ada")
	ada.write("app.py", sparkGuide.block(t, "```python"))
	ada.paste(movingGuide.block(t, "spark-submit"))
	ada.Wait("1", "succeeded")
	ada.holds(ada.masterOutput("1"), sparkGuide.block(t, "```text"))
}

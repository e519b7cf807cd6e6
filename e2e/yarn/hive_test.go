//go:build yarn

package yarn

import (
	"slices"
	"strings"
	"testing"
)

// configureHive writes the folder hive-conf, and returns the variable that leads Hive to it.
func (u *user) configureHive(warehouse string) string {
	u.write("hive-conf/hive-site.xml", string(properties(
		"javax.jdo.option.ConnectionURL=jdbc:derby:memory:metastore;create=true", "datanucleus.schema.autoCreateAll=true",
		"hive.metastore.schema.verification=false", "hive.async.log.enabled=false", "hive.exec.counters.pull.interval=200",
		"hive.metastore.warehouse.dir="+warehouse,
		// Hive's own release has one jar with all that its tasks need, which it sends. Spark's copy of that jar is bare.
		"mapreduce.application.classpath="+hiveHome+"/lib/*",
	).Encode()))
	return "HADOOP_CLASSPATH=" + u.home + "/hive-conf"
}

func TestHiveGivesTheRowsOfItsLocalMode(t *testing.T) {
	s := newHadoopSite(t, hadoopSettings{})
	ada := s.user("ada")
	ada.putTables()
	settings, script := ada.configureHive(ada.home+"/warehouse"), ada.copyIn("sales.sql")

	local := ada.start(slices.Concat(hadoop27, []string{
		settings, "HADOOP_HOME=" + hadoopHome, "HADOOP_CONF_DIR=" + ada.home + "/hive-conf", "HADOOP_OPTS=-Dhadoop.tmp.dir=" + ada.home + "/tmp",
		hiveHome + "/bin/hive", "--hiveconf", "hive.exec.scratchdir=" + ada.home + "/scratch", "-d", "data=" + ada.home + "/data", "-f", script,
	})...).succeed().output()
	for _, query := range []string{"grouped", "joined", "map-joined"} {
		s.holds(local, "ANSWER "+query)
	}
	if s.latestJob() != "" {
		t.Fatal("the local mode ran on Rung")
	}

	onRung := ada.withHadoop(hadoop27, settings, "hive", "--hiveconf", "hive.metastore.warehouse.dir=/user/ada/warehouse",
		"-d", "data=/user/ada/data", "-f", script).succeed()
	s.sameAnswers(sortedLines(local), sortedLines(onRung.output()))
	s.holds(onRung.messages(), "MapredLocal task succeeded")
	jobs := strings.Fields(s.Must("jobs", "-q"))
	for _, job := range jobs {
		s.Wait(job, "succeeded")
	}
	if t.Logf("%d rows are the same", len(answers(local))); len(jobs) != 3 {
		t.Errorf("three queries made the jobs %v", jobs)
	}
}

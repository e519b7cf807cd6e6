//go:build yarn

package yarn

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/yarn/conf"
)

// Where assemble-hadoop.sh lays out Hadoop 2.7.4 and Hive. programs has the classes of testdata/mapreduce.
const (
	hadoopHome = peers + "/hadoop-2.7.4"
	hiveHome   = peers + "/hive-2.3.7"
	programs   = hadoopHome + "/programs.jar"
	java8      = peers + "/java-8"
)

// The variables that choose the client behind the command `hadoop`.
var (
	hadoop27 = []string{"JAVA_HOME=" + java8}
	hadoop34 = []string{"JAVA_HOME=/usr", "HADOOP_JARS=" + spark4.home + "/jars"}
)

// hadoopNode is what an admin adds to agent.yaml on a node that has Hadoop.
const hadoopNode = "env: {JAVA_HOME: " + java8 + ", HADOOP_COMMON_HOME: " + hadoopHome + ", JAVA_TOOL_OPTIONS: '" + quickJava + "'}\n"

// A hadoopSite is a site with an HDFS. Its NameNodes are on the edge, and each node has a DataNode.
type hadoopSite struct {
	*site
	// confDir is the users' HADOOP_CONF_DIR. The nodes have none.
	confDir string
	// nameNodes has the address of each. A pair is the name service hdfs://pair, whose second member starts as the active one.
	nameNodes []string
	// servers has the processes of HDFS: nn0, nn1, n1 and n2.
	servers map[string]*exec.Cmd
	// files acts as HDFS's superuser.
	files *hdfs.Client
}

// hadoopSettings are added to those of a site.
type hadoopSettings struct {
	settings
	// pair gives it two NameNodes, and standby two RMs.
	pair, standby bool
	// noShuffle leaves YARN off on the nodes.
	noShuffle bool
	// noHadoop leaves Java and Hadoop out of the nodes' variables.
	noHadoop bool
}

func newHadoopSite(t testing.TB, with hadoopSettings) *hadoopSite {
	t.Helper()
	if _, err := os.Stat(programs); err != nil {
		testenv.Missing(t, programs+" is missing; e2e/yarn/install.sh installs it")
	}
	if !with.noHadoop {
		with.agent += hadoopNode
	}
	if !with.noShuffle {
		with.agent += "yarn: {enabled: true}\n"
	}
	s := &hadoopSite{nameNodes: []string{"edge:8020"}, servers: map[string]*exec.Cmd{}}
	if with.standby {
		s.site = newSiteWithStandby(t, with.settings)
	} else {
		s.site = newSiteWith(t, with.settings)
	}
	if with.pair {
		s.nameNodes = append(s.nameNodes, "edge:8021")
	}
	s.configure()
	s.startHDFS()
	return s
}

func properties(pairs ...string) (list conf.Properties) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		list = append(list, conf.Property{Name: name, Value: value})
	}
	return list
}

// configure writes the configuration of a cluster that knows nothing of Rung. Only its sizes and its pace are unusual.
func (s *hadoopSite) configure() {
	sites := conf.Sites{
		"core-site.xml": properties("fs.defaultFS=hdfs://" + s.nameNodes[0]),
		"hdfs-site.xml": properties(
			"dfs.replication=1", "dfs.heartbeat.interval=1", "dfs.namenode.safemode.extension=0", "dfs.namenode.http-address=edge:0",
			// Hadoop 3's default has a unit, which the tasks' Hadoop 2 cannot read.
			"dfs.client.datanode-restart.timeout=30",
		),
		"mapred-site.xml": properties(
			"mapreduce.framework.name=yarn", "yarn.app.mapreduce.am.staging-dir=/user", "mapreduce.client.submit.file.replication=2",
			"yarn.app.mapreduce.am.resource.mb=1024", "yarn.app.mapreduce.am.command-opts=-Xmx256m", "mapred.child.java.opts=-Xmx400m",
			"mapreduce.map.memory.mb=1024", "mapreduce.reduce.memory.mb=1024",
			"yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms=200", "mapreduce.client.progressmonitor.pollinterval=200",
		),
	}
	if len(s.nameNodes) > 1 {
		sites["core-site.xml"] = properties("fs.defaultFS=hdfs://pair")
		sites["hdfs-site.xml"] = sites["hdfs-site.xml"].With(properties(
			"dfs.nameservices=pair", "dfs.ha.namenodes.pair=nn0,nn1",
			"dfs.namenode.rpc-address.pair.nn0="+s.nameNodes[0], "dfs.namenode.rpc-address.pair.nn1="+s.nameNodes[1],
			"dfs.namenode.http-address.pair.nn0=edge:9870", "dfs.namenode.http-address.pair.nn1=edge:9871",
			"dfs.namenode.shared.edits.dir=file://"+filepath.Join(s.Dir, "hdfs", "edits"),
			"dfs.client.failover.proxy.provider.pair=org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider",
		))
	}
	s.confDir = filepath.Join(s.Dir, "hadoop-conf")
	check(s.T, os.Mkdir(s.confDir, 0o755))
	for name, site := range sites {
		check(s.T, os.WriteFile(filepath.Join(s.confDir, name), site.Encode(), 0o644))
	}
	const logging = "log4j.rootLogger=INFO,err\nlog4j.appender.err=org.apache.log4j.ConsoleAppender\nlog4j.appender.err.target=System.err\n" +
		"log4j.appender.err.layout=org.apache.log4j.PatternLayout\nlog4j.appender.err.layout.ConversionPattern=%d{HH:mm:ss.SSS} %p %c{1}: %m%n\n"
	check(s.T, os.WriteFile(filepath.Join(s.confDir, "log4j.properties"), []byte(logging), 0o644))
}

// admin prepares one of Hadoop's own programs, as root. A server's name gives it its folder, and a node's its host too.
func (s *hadoopSite) admin(server, class string, args ...string) *exec.Cmd {
	words := slices.Concat([]string{hadoopHome + "/bin/hadoop", "org.apache.hadoop." + class}, args)
	if nodeAddresses[server] != "" {
		words = slices.Concat(s.Daemon(server).Prefix, words)
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = []string{
		"PATH=/usr/bin:/bin", "JAVA_HOME=" + java8, "HADOOP_CONF_DIR=" + s.confDir, "TMPDIR=" + s.T.TempDir(),
		// Hadoop's defaults put every folder under this one, and take its name from Java's properties first.
		"HADOOP_OPTS=-Dhadoop.tmp.dir=" + filepath.Join(s.Dir, "hdfs", server),
	}
	return cmd
}

func (s *hadoopSite) mustAdmin(server, class string, args ...string) {
	s.T.Helper()
	if out, err := s.admin(server, class, args...).CombinedOutput(); err != nil {
		s.T.Fatalf("%s %q: %v: %s", class, args, err, tail(string(out)))
	}
}

// serve starts a server, which ends with the test.
func (s *hadoopSite) serve(server, class string, args ...string) {
	cmd := s.admin(server, class, args...)
	log, err := os.Create(filepath.Join(s.T.TempDir(), server+".log"))
	check(s.T, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(s.T, cmd.Start())
	s.servers[server] = cmd
	s.T.Cleanup(func() {
		s.killServer(server)
		if text, _ := os.ReadFile(log.Name()); s.T.Failed() && s.files == nil {
			s.T.Logf("the log of %s ends:\n%s", server, tail(string(text)))
		}
	})
}

func (s *hadoopSite) killServer(server string) {
	_ = s.servers[server].Process.Kill() // The test may have killed it.
	_ = s.servers[server].Wait()
}

func (s *hadoopSite) startHDFS() {
	const nameNode = "hdfs.server.namenode.NameNode"
	s.mustAdmin("nn0", nameNode, "-Ddfs.ha.namenode.id=nn0", "-format", "-force")
	if len(s.nameNodes) > 1 {
		check(s.T, os.CopyFS(filepath.Join(s.Dir, "hdfs", "nn1"), os.DirFS(filepath.Join(s.Dir, "hdfs", "nn0"))))
	}
	for i := range s.nameNodes {
		s.serve(fmt.Sprint("nn", i), nameNode, fmt.Sprint("-Ddfs.ha.namenode.id=nn", i))
	}
	for node := range nodeAddresses {
		s.serve(node, "hdfs.server.datanode.DataNode")
	}
	if len(s.nameNodes) > 1 {
		s.activate("nn1")
	}
	var files *hdfs.Client
	testenv.Eventually(s.T, "HDFS to store a block on each DataNode", func() bool {
		if files != nil {
			files.Close()
		}
		files, _ = hdfs.NewClient(hdfs.ClientOptions{Addresses: s.nameNodes, User: "root"})
		return files != nil && s.countDataNodes(files) == len(nodeAddresses)
	})
	s.files = files
	s.T.Cleanup(func() { files.Close() })
	for _, shared := range []string{"/tmp", "/user/history"} {
		check(s.T, files.MkdirAll(shared, 0o755))
		check(s.T, files.Chmod(shared, 0o1777))
	}
}

// countDataNodes goes by HDFS's capacity, since all the DataNodes are on one disk.
func (s *hadoopSite) countDataNodes(files *hdfs.Client) int {
	var disk syscall.Statfs_t
	check(s.T, syscall.Statfs(s.Dir, &disk))
	all, _ := files.StatFs()
	return int(all.Capacity / (disk.Blocks * uint64(disk.Bsize)))
}

// activate makes a NameNode of a pair the active one.
func (s *hadoopSite) activate(nameNode string) {
	s.T.Helper()
	testenv.Eventually(s.T, nameNode+" to become active", func() bool {
		return s.admin("admin", "hdfs.tools.DFSHAAdmin", "-transitionToActive", "--forceactive", nameNode).Run() == nil
	})
}

// A hadoopUser has a home on HDFS too, which no other user can read.
type hadoopUser struct {
	*user
	hdfs *hadoopSite
}

func (s *hadoopSite) user(name string) *hadoopUser {
	s.T.Helper()
	check(s.T, s.files.Mkdir("/user/"+name, 0o700))
	check(s.T, s.files.Chown("/user/"+name, name, name))
	return &hadoopUser{s.site.user(name), s}
}

// withHadoop runs a program under `rung yarn --`, with the site's configuration, and `hadoop` and `hive` on its PATH.
func (u *hadoopUser) withHadoop(client []string, words ...string) *process {
	u.T.Helper()
	return u.start(slices.Concat(client, []string{
		"HADOOP_CONF_DIR=" + u.hdfs.confDir, "HADOOP_HOME=" + hadoopHome,
		"PATH=" + strings.Join([]string{u.Bin, hadoopHome + "/bin", hiveHome + "/bin", "/usr/bin:/bin"}, ":"),
		"rung", "yarn", "--", "env",
	}, words)...)
}

// put writes a file of one replica under the user's home on HDFS, and returns its path.
func (u *hadoopUser) put(name string, data []byte) string {
	u.T.Helper()
	files, err := hdfs.NewClient(hdfs.ClientOptions{Addresses: u.hdfs.nameNodes, User: u.name})
	check(u.T, err)
	defer files.Close()
	name = path.Join("/user", u.name, name)
	check(u.T, files.MkdirAll(path.Dir(name), 0o700))
	file, err := files.Create(name)
	check(u.T, err)
	_, err = file.Write(data)
	check(u.T, err)
	testenv.Eventually(u.T, name+" to be stored", func() bool {
		err = file.Close()
		return !hdfs.IsErrReplicating(err)
	})
	check(u.T, err)
	return name
}

// putOn is put for several files of one folder, whose blocks are all on one node.
func (u *hadoopUser) putOn(node, folder string, files map[string][]byte) {
	u.T.Helper()
	dir := u.T.TempDir()
	folder = path.Join("/user", u.name, folder)
	check(u.T, u.hdfs.files.MkdirAll(folder, 0o755))
	args := []string{"-put"}
	for name, data := range files {
		check(u.T, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		args = append(args, filepath.Join(dir, name))
	}
	// HDFS keeps a block's first replica on its writer's host.
	u.hdfs.mustAdmin(node, "fs.FsShell", append(args, folder)...)
}

// parts returns the paths of a job's output files, in order. The folder is under the user's home on HDFS.
func (u *hadoopUser) parts(folder string) (paths []string) {
	u.T.Helper()
	folder = path.Join("/user", u.name, folder)
	entries, err := u.hdfs.files.ReadDir(folder)
	check(u.T, err)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "_") {
			paths = append(paths, path.Join(folder, entry.Name()))
		}
	}
	return paths
}

func TestHDFSServesBothClients(t *testing.T) {
	for _, pair := range []bool{false, true} {
		t.Run(fmt.Sprint("pair=", pair), func(t *testing.T) {
			ada := newHadoopSite(t, hadoopSettings{pair: pair}).user("ada")
			ada.put("in/note", []byte("hello\n"))
			for _, client := range [][]string{hadoop27, hadoop34} {
				if got := ada.withHadoop(client, "hadoop", "fs", "-cat", "in/note").succeed().output(); got != "hello" {
					t.Errorf("with %q the file holds %q", client, got)
				}
			}
		})
	}
}

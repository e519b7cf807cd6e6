package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image/imagetest"
)

// homesScene is a cluster whose node runs tasks that mount a home as their users, and has none of their accounts.
type homesScene struct {
	*harness.Cluster
	people    *harness.People
	ann, bob  *harness.Person
	rm, agent *harness.Daemon
}

func newHomesScene(t *testing.T) *homesScene {
	s := newHomes(t)
	s.start()
	return s
}

func newHomes(t *testing.T) *homesScene {
	s := &homesScene{Cluster: harness.New(t)}
	s.people = s.NewPeople()
	s.ann = s.people.Add("ann", 5001, labGroup, opsGroup, harness.Group{Name: "wheel", GID: 10})
	s.bob = s.people.Add("bob", 5002)
	return s
}

func (s *homesScene) start() {
	s.rm = s.people.StartRM(`admins: ["@ops"]`, "--listen", harness.FreeAddress(s.T))
	s.agent = s.StartAgent("node1", s.mounts())
}

func (s *homesScene) mounts() string {
	return fmt.Sprintf(`mounts: [{path: %s, users: "*", writable: true, as_user: true}, {path: %s, users: "*"}]`, s.people.Homes, s.rm.Dir)
}

// shell runs a script as a person on the host.
func (s *homesScene) shell(who *harness.Person, script string) {
	s.T.Helper()
	if result := s.Run(who.Become(exec.Command("sh", "-ec", script))); result.Code != 0 {
		s.T.Fatalf("%s: %+v", script, result)
	}
}

func wantOwner(t *testing.T, path string, uid uint32) {
	t.Helper()
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil || stat.Uid != uid || stat.Gid != uid {
		t.Errorf("%s belongs to %d:%d (%v), want %d", path, stat.Uid, stat.Gid, err, uid)
	}
}

// wantOwnFilesOnly holds on any file system that the homes are on.
func (s *homesScene) wantOwnFilesOnly(t *testing.T) {
	if found, _ := exec.Command("getent", "passwd", "ann", "5001").Output(); len(found) > 0 {
		t.Fatalf("the node has the account %s", found)
	}
	s.shell(s.ann, "umask 077; mkdir project; echo mine > project/input")
	s.shell(s.bob, "chmod 755 .; echo open > open; umask 077; echo private > private")
	run := s.ann.Command("run", "--here", "--", "sh", "-ec", "cat input; id; mkdir out; echo made > out/result; echo x > $RUNG_OUT/x")
	run.Dir = filepath.Join(s.ann.Home, "project")
	const want = "mine\nuid=5001(ann) gid=5001(ann) groups=5001(ann),7001(lab),7002(ops),2147483646(rung-as-user)\n"
	if result := s.Run(run); result.Code != 0 || result.Stdout != want {
		t.Fatalf("got %+v, want %q", result, want)
	}
	s.shell(s.ann, `[ "$(stat -c %u:%g project/out/result)" = 5001:5001 ]; rm -r project/out`)

	result := s.ann.Rung("run", "--mount", s.people.Homes+":rw", "--", "sh", "-c", `echo "$USER $HOME" ~ann; cd "$0"; cat open private; rm -f open`, s.bob.Home)
	if want := fmt.Sprintf("ann %s %[1]s\nopen\n", s.ann.Home); result.Stdout != want || strings.Count(result.Stderr, ": Permission denied") != 2 {
		t.Errorf("in bob's home: %+v", result)
	}
	refusedWith(t, s.bob.Rung("run", "--mount", s.ann.Home+"/project", "--", "true"), "the directory "+s.ann.Home+" (mode 0700, uid 5001, gid 5001) is closed to bob")
}

// wantLoginHidden holds on any file system too.
func (s *homesScene) wantLoginHidden(t *testing.T) {
	s.ann.Must("login", strings.TrimSpace(s.ann.Must("token", "--me")))
	elsewhere := s.ann.Command("login", strings.TrimSpace(s.ann.Must("token", "--me")))
	elsewhere.Env = append(elsewhere.Env, "RUNG_LOGIN=second.json")
	if result := s.Run(elsewhere); result.Code != 0 {
		t.Fatalf("%+v", result)
	}
	s.shell(s.ann, "grep -q PRIVATE .config/rung/login.json second.json; echo visible > .config/other")
	run := s.ann.Command("run", "--here", "--", "sh", "-c",
		"cat .config/other .config/rung/login.json second.json; mv .config moved; cat moved/rung/login.json; rung run --here -- cat .config/other second.json")
	run.Env = append(run.Env, "RUNG_LOGIN=second.json")
	if result := s.Run(run); result.Stdout != "visible\nvisible\n" {
		t.Errorf("the task read %q\n%s", result.Stdout, result.Stderr)
	}

	// A task that shuts or removes the way to the login does not uncover it for the next.
	wantHidden := func(first, next string) {
		t.Helper()
		result := s.ann.Rung("run", "--here", "--", "sh", "-c", first+`; rung run --here -- sh -c "$0; echo ran"`, next)
		if result.Stdout != "ran\n" {
			t.Errorf("after %q the next task read %.40q\n%s", first, result.Stdout, result.Stderr)
		}
	}
	wantHidden("chmod 0 .config", "chmod 700 .config; cat .config/rung/login.json")
	s.shell(s.ann, "chmod 700 .config; mv .config dotfiles; ln -s dotfiles .config")
	wantHidden("rm .config", "cat dotfiles/rung/login.json")
}

func TestATaskThatRunsAsItsUserHasTheirFilesAndNobodyElses(t *testing.T) {
	t.Parallel()
	s := newHomesScene(t)
	s.wantOwnFilesOnly(t)

	// The shared account stays the default, even straight after a task of the same user that ran as them.
	for range 2 {
		if own, plain := s.ann.Must("run", "--mount", ".", "--", "id", "-u"), s.ann.Must("run", "--", "id", "-G"); own != "5001\n" || strings.Contains(plain, "001") {
			t.Errorf("the uid with a mount is %q, and the groups without one %q", own, plain)
		}
	}
	s.shell(s.ann, `printf '#!/bin/sh\npwd > where\n' > job.sh`)
	s.ann.Must("run", "--here", "job.sh")
	wantOwner(t, filepath.Join(s.ann.Home, "where"), s.ann.UID)

	// A shell's current directory is often reached through a link, such as ~/scratch.
	s.shell(s.ann, "ln -s $PWD/project link")
	for _, flag := range []string{"--here", "--mount=.:rw"} {
		run := s.ann.Command("run", flag, "--", "touch", s.ann.Home+"/project/made")
		run.Dir = s.ann.Home + "/link"
		run.Env = append(run.Env, "PWD="+run.Dir)
		if result := s.Run(run); result.Code != 0 {
			t.Errorf("%s behind a link: %+v", flag, result)
		}
	}

	// Her home is closed to others, and that is not why her own task is refused.
	if result := s.ann.Rung("run", "--here", "--count", "2", "--", "sh", "-c", "touch $HOME/shut; chmod 0 $HOME/shut; cat $HOME/shut"); result.Code == 0 || strings.Contains(result.Stderr, "shared account") {
		t.Errorf("a file of mode 0: %+v", result)
	}

	// Stages that run as either account share the job's directory.
	s.shell(s.ann, `echo '{stages: [{name: a, job_dir: 1MiB, command: "touch $RUNG_JOB_DIR/a"},
		{name: b, job_dir: 1MiB, mounts: [.], command: "touch $RUNG_JOB_DIR/b"},
		{name: c, job_dir: 1MiB, command: "cd $RUNG_JOB_DIR; touch c; rm a b"}]}' > job.yaml`)
	s.ann.Must("run", "job.yaml")

	job := strings.TrimSpace(s.ann.Must("submit", "--here", "--", "sh", "-c", "until [ -e go ]; do sleep 0.05; done; touch after"))
	s.WaitRunning(job, 1)
	s.agent.Kill()
	s.agent.Start()
	testenv.Eventually(t, "a command in the adopted task", func() bool {
		return s.ann.Rung("exec", job, "--", "touch", "go").Code == 0 || s.Status(job).State != "running"
	})
	s.Wait(job, "succeeded")
	wantOwner(t, filepath.Join(s.ann.Home, "go"), s.ann.UID)
	wantOwner(t, filepath.Join(s.ann.Home, "after"), s.ann.UID)
}

func TestATaskThatRunsAsItsUserOwnsItsImage(t *testing.T) {
	t.Parallel()
	s := newHomesScene(t)
	image := imagetest.NewRegistry(t).Push(t, "app", imagetest.Busybox(t))
	script := []string{"--image", image, "--", "sh", "-ec", "touch /etc/new; stat -c %u /etc/new /bin/busybox; id -un"}
	for _, who := range []*harness.Person{s.ann, s.bob, s.ann} {
		if got, want := who.Must(append([]string{"run", "--here"}, script...)...), fmt.Sprintf("%d\n%[1]d\n%s\n", who.UID, who.Name); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := who.Must(append([]string{"run"}, script...)...); strings.Contains(got, "500") {
			t.Errorf("without the mount: %q", got)
		}
	}
}

func TestNoTaskRunsAsRootASystemAccountOrAStranger(t *testing.T) {
	t.Parallel()
	s := newHomesScene(t)
	submit := []string{"submit", "--mount", s.people.Homes, "--", "id"}
	refusedWith(t, s.Rung(submit...), "runs as its user", "root's uid, 0, is a system account's")
	refusedWith(t, s.people.Add("daemon2", 777).Rung(submit...), "daemon2's uid, 777")
	refusedWith(t, s.Login("carol").Rung(submit...), "the RM's host has no account named carol")

	// The node judges too, since an account may go while its job waits.
	s.Must("drain", "node1")
	job := strings.TrimSpace(s.bob.Must(submit...))
	s.bob.Gone = true
	s.people.Save()
	s.rm.Signal(syscall.SIGHUP)
	testenv.Eventually(t, "the RM to miss bob", func() bool { return s.Login("bob").Rung(submit...).Code != 0 })
	s.Must("resume", "node1")
	says(t, s.Wait(job, "failed").Reason, "no account named bob")
}

func TestATaskThatRunsAsItsUserActsAsThemOnlyThroughItsToken(t *testing.T) {
	t.Parallel()
	s := newHomesScene(t)
	s.wantLoginHidden(t)
	inTask := func(script string, args ...string) harness.Result {
		return s.ann.Rung(append([]string{"run", "--here", "--mount", s.rm.Dir, "--", "sh", "-ec", script}, args...)...)
	}
	made := inTask(`rung nodes >/dev/null; echo "$RUNG_TOKEN" > token; rung submit -- true`)
	if made.Code != 0 || !strings.Contains(s.Must("status", "--json", strings.TrimSpace(made.Stdout)), `"user": "ann"`) {
		t.Fatalf("submitting from a task: %+v", made)
	}

	// She is an admin, and her task is not.
	bobs := strings.TrimSpace(s.bob.Must("submit", "--", "sleep", "600"))
	refusedWith(t, inTask("rung cancel $0", bobs), "only they or an admin")
	refusedWith(t, inTask("rung drain node1"), "only an admin")
	refusedWith(t, inTask("rung token --me"), "outside")
	refusedWith(t, inTask("unset RUNG_TOKEN; rung --addr $0 jobs", s.rm.Socket()), "does not take a task for its user")
	s.ann.Must("cancel", bobs)

	token, err := os.ReadFile(filepath.Join(s.ann.Home, "token"))
	if err != nil {
		t.Fatal(err)
	}
	s.Env = append(s.Env, "RUNG_TOKEN="+string(token))
	refusedWith(t, s.Rung("jobs"), "not that of a running attempt")
}

func TestAJobOfTheSharedAccountCannotAddAStageThatRunsAsItsUser(t *testing.T) {
	t.Parallel()
	s := newHomesScene(t)
	add := func(flags ...string) error {
		job := strings.TrimSpace(s.ann.Must(slices.Concat([]string{"submit", "--master"}, flags, []string{"--", "sleep", "600"})...))
		s.WaitRunning(job, 1)
		stage := &api.StageSpec{Name: "more", Command: []string{"true"}, Mounts: []*api.Mount{{Path: s.ann.Home}}}
		_, err := s.Client().AddStage(t.Context(), &api.AddStageRequest{Job: s.Status(job).ID, Stage: stage})
		s.ann.Must("cancel", job)
		return err
	}
	says(t, fmt.Sprint(add()), "would run as ann", "submit the job with that mount")
	if err := add("--here"); err != nil {
		t.Error(err)
	}
}

func TestAYARNGatewayDoesNotTakeATaskForItsUser(t *testing.T) {
	t.Parallel()
	s := newHomesScene(t)
	// The gateway's own command may call it, and a task that has the same uid may not.
	const ask = `address=$(grep -o 'webapp.address</name>.\{0,60\}' "$0" | grep -o '127.0.0.1:[0-9]*' | head -1)
		exec 3<>/dev/tcp/${address/:/\/}; printf 'GET /ws/v1/cluster/apps HTTP/1.0\r\nHost: %s\r\n\r\n' $address >&3; cat <&3`
	gateway := s.ann.Command("yarn", "--", "bash", "-c",
		`tr -d ' \n' < "$HADOOP_CONF_DIR/yarn-site.xml" > site; bash -c "$0" site > own; echo ready; read`, ask)
	gateway.Stderr, gateway.Env = os.Stderr, append(gateway.Env, "TMPDIR="+s.ann.Home)
	input, _ := gateway.StdinPipe()
	output, _ := gateway.StdoutPipe()
	if err := gateway.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = input.Close(), gateway.Wait() }()
	if line, err := bufio.NewReader(output).ReadString('\n'); line != "ready\n" {
		t.Fatal(line, err)
	}
	s.shell(s.ann, "grep -q '200 OK' own")
	says(t, s.ann.Must("run", "--here", "--", "bash", "-c", ask, "site"), "a task is never a user")
}

func TestAPermissionThatFailsNamesTheDirectoryThatIsTheCause(t *testing.T) {
	t.Parallel()
	s := newHomesScene(t)
	s.shell(s.ann, `mkdir -p env/bin; cp /bin/sh env/bin/python; echo data > env/data`)
	python, tool := s.ann.Home+"/env/bin/python", s.WriteFile("tool", "#!"+s.ann.Home+"/env/bin/python\necho ran\n")
	link := filepath.Join(filepath.Dir(tool), "link")
	if err := os.Symlink(python, link); err != nil {
		t.Fatal(err)
	}
	// Tasks have a /tmp of their own, so it takes a mount to show them the homes, as the host's view would /home.
	s.StartAgent("plain", fmt.Sprintf(`mounts: [{path: %s, users: "*"}]`, s.Dir))
	run := func(args ...string) harness.Result {
		return s.ann.Rung(append([]string{"run", "--node", "plain", "--mount", s.Dir}, args...)...)
	}
	cause := "the directory " + s.ann.Home + " (mode 0700, uid 5001, gid 5001) is closed to"
	for _, args := range [][]string{
		{"--", python}, {"--", link}, {"--", tool}, {"--env", "PATH=" + filepath.Dir(python), "--", "python"},
		{"--workdir", s.ann.Home + "/env", "--", "true"}, {"--mount", "env", "--", "true"},
	} {
		result := run(args...)
		if refusedWith(t, result, cause, "as_user", "chmod o+x "+s.ann.Home+"`"); strings.Contains(result.Stderr, "a+rx") {
			t.Errorf("%v: %s", args, result.Stderr)
		}
	}
	refusedWith(t, run("--count", "2", "--", "cat", s.ann.Home+"/env/data"), "The directory "+s.ann.Home+" has mode 0700")
	s.shell(s.ann, "chmod o+x .")
	refusedWith(t, run("--", s.ann.Home+"/env/data"), "chmod a+rx")
	if result := run("--", tool); result.Stdout != "ran\n" {
		t.Errorf("after the advice was taken: %+v", result)
	}
}

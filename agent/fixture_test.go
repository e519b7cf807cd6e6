package agent

import (
	"encoding/base64"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bootid"
	"github.com/rung/rung/isolation"
)

var writeFixture = flag.Bool("write-fixture", false, "save this build's directory in testdata; only for a new format version")

// A fixture is the directory of an agent that stopped before the RM had acknowledged these two attempts.
var (
	savedFailure = &api.AttemptID{Cluster: testCluster, Serial: 1, Job: 7, Index: 1}
	savedSuccess = &api.AttemptID{Cluster: testCluster, Serial: 2, Job: 7, Index: 1}
	// worthSaving leaves out the caches, and the files that name processes and cgroups, which cannot be saved with them.
	worthSaving = regexp.MustCompile(`^(node\.json|logs/.*/.*|tasks/attempts/.*|tasks/sandboxes/.*/out/.*)$`)
)

// savedBoot stands for the present boot, since a record from any other counts for nothing.
const savedBoot = "THIS-BOOT"

// savedFiles maps paths to their contents.
type savedFiles map[string]string

func (r *rig) readFiles(dir string) savedFiles {
	files := savedFiles{}
	r.must(fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && worthSaving.MatchString(path) {
			var data []byte
			data, err = os.ReadFile(filepath.Join(dir, path))
			files[path] = string(data)
		}
		return err
	}))
	return files
}

func (r *rig) writeFiles(dir string, files savedFiles, replacements ...string) {
	for path, text := range files {
		r.must(os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o755))
		r.must(os.WriteFile(filepath.Join(dir, path), []byte(strings.NewReplacer(replacements...).Replace(text)), 0o644))
	}
}

func fixtureDir(version int) string { return fmt.Sprintf("testdata/format%d", version) }

func (r *rig) plant(dir string, files savedFiles) {
	boot, err := bootid.Read()
	r.must(err)
	r.writeFiles(dir, files, savedBoot, boot)
}

func saveFixture(t *testing.T) {
	r := newRig(t, func(r *rig) { r.rm.withhold, r.options.Config.LogCap = true, 4096 })
	items := r.rm.serve(map[string]string{"items": "{}\n{\"RUNG_ITEM\":\"one\"}\n"})
	r.ended(r.assign("seq 2000; echo last words >&2; exit 9", func(a *api.Assignment) { a.Stage.Items = items }))
	r.ended(r.assign("echo kept > $RUNG_OUT/f"))
	r.stop()
	r.writeFiles(fixtureDir(formatVersion), r.readFiles(r.options.Dir), r.agent.bootID, savedBoot)
}

func TestEverySavedDirectoryOpensWhole(t *testing.T) {
	if *writeFixture {
		saveFixture(t)
	}
	for version := 1; version <= formatVersion; version++ {
		var files savedFiles
		r := newRig(t, func(r *rig) {
			files = r.readFiles(fixtureDir(version))
			r.plant(r.options.Dir, files)
		})
		hello := r.rm.hellos[0]
		if r.has(files["node.json"], hello.GetInstance()); len(hello.GetHeld()) != 2 || hello.GetRecordsDamaged() {
			t.Errorf("the hello is %v", hello)
		}
		failure := r.endsAs(savedFailure, api.Cause_CAUSE_EXITED).GetResult()
		equal(t, "the exit code", failure.GetExitCode(), 9)
		equal(t, "the item", failure.GetItem(), "one")
		logs := r.logs(&api.LogRequest{Attempt: savedFailure})
		r.has(logs.stdout, "1\n2\n3\n", "1999\n2000\n")
		equal(t, "stderr", logs.stderr, "last words\n")
		r.succeeds(savedSuccess)
		r.rm.locked(func() { equal(t, "the output", r.rm.outputs[savedSuccess.Serial]["f"], "kept\n") })
		r.holdsNothing()
	}
}

func TestADirectoryWithAnythingNewerIsRefusedUntouched(t *testing.T) {
	r := newRig(t)
	record := "tasks/attempts/" + savedSuccess.Key()
	newer := func(text string) string {
		return regexp.MustCompile(`(?i)"version":\d+`).ReplaceAllString(text, `"version":99`)
	}
	newerNote := func(text string) string {
		note := regexp.MustCompile(`"Note":"(.*?)"`).FindStringSubmatch(text)[1]
		plain, err := base64.StdEncoding.DecodeString(note)
		r.must(err)
		return strings.Replace(text, note, base64.StdEncoding.EncodeToString([]byte(newer(string(plain)))), 1)
	}
	for what, change := range map[string]func(savedFiles){
		"the identity":    func(files savedFiles) { files["node.json"] = newer(files["node.json"]) },
		"a record's note": func(files savedFiles) { files[record] = newerNote(files[record]) },
		"a record": func(files savedFiles) {
			// What looks like damage beside it may be new too.
			files[record], files["tasks/attempts/"+savedFailure.Key()] = newer(files[record]), "not JSON"
		},
	} {
		options, files := r.options, r.readFiles(fixtureDir(formatVersion))
		options.Dir = t.TempDir()
		change(files)
		r.plant(options.Dir, files)
		before := r.readFiles(options.Dir)
		if opened, err := Open(options); err == nil {
			t.Fatalf("%s was taken: %v", what, opened.Destroy())
		} else {
			r.has(err.Error(), "format 99", "upgrade")
		}
		if !maps.Equal(before, r.readFiles(options.Dir)) {
			t.Errorf("with %s newer, files were changed", what)
		}
		// The refusal may come after the node's cgroup was made.
		r.must(isolation.Wipe(filepath.Join(options.Dir, "tasks")))
	}
}

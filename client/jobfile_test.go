package client

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rung/rung/internal/testenv"
)

// folder writes files, given as names and texts in turn, and returns the path of the first.
func folder(t *testing.T, files ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "odd [name]")
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, file[0])
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(file[1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, files[0])
}

func load(t *testing.T, files ...string) *Submission {
	t.Helper()
	s, err := Load(folder(t, files...))
	if err == nil {
		err = s.Check()
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

const everyKey = `name: all
secrets: [PATH]
files: ["*.sh", lib/data]
env: {A: shared, B: shared}
mounts: [/data]
queue: research
priority: -3
project: p
after: [end:9, 4, 5]
notify: true
hold: true
singleton: true
setup: {command: [test, -d, data]}
stages:
  - name: first
    command: ./a.sh
    writable_files: true
    each: list.txt
    max_running: 2
    cpu: 0.5
    memory: 1.5 GB
    gpus: 2
    resources: {matlab: 3}
    burst: true
    disk: 1g
    job_dir: 2g
    pids: 10
    time: 1h30m
    grace: 5s
    retries: 2
    rerun: false
    env: {B: own}
    image: busybox
    mounts: ["/data/:rw"]
    workdir: /data
    node: n1
    constraints: {gpu: a100}
    prefer_hosts: n1
    prefer_racks: [/r1]
    spread: true
  - {command: ./b.sh, master: true, inputs: first}
  - {command: ./b.sh, gang: true, leader: true, count: 2, ports: 1}
  - {command: ./b.sh, service: true}
cleanup: {command: echo done}
`

func loadEveryKey(t *testing.T, text string) *Submission {
	return load(t, "job.yaml", text, "a.sh", "a", "b.sh", "b", "lib/data/x", "x", "list.txt", "1\n2\n3\n")
}

func TestAJobFileCanSetEveryFieldOfTheContract(t *testing.T) {
	spec := loadEveryKey(t, everyKey).Spec
	set := map[protoreflect.Name]bool{"attached": true} // Only `rung run` attaches.
	// The first comes from a file of Docker's, and only programs set the others.
	set["registry_logins"], set["annotations"], set["on_demand"], set["task_hosts"] = true, true, true, true
	set["sealed_env"], set["login_path"] = true, true
	set["token"], set["all_mounts"], set["apart"], set["avoid_nodes"] = true, true, true, true
	for _, message := range []proto.Message{spec, spec.Stages[0], spec.Stages[1], spec.Stages[2], spec.Stages[3]} {
		message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
			set[field.Name()] = true
			return true
		})
	}
	for _, message := range []proto.Message{spec, spec.Setup} {
		for fields, i := message.ProtoReflect().Descriptor().Fields(), 0; i < fields.Len(); i++ {
			if name := fields.Get(i).Name(); !set[name] {
				t.Errorf("nothing set %s", name)
			}
		}
	}
	first := spec.Stages[0]
	if first.Count != 3 || first.Size.Gpus != 2 || first.Size.Counts["matlab"] != 3 || first.Size.MemoryBytes != 1536<<20 || first.Env["A"] != "shared" || first.Env["B"] != "own" ||
		len(first.Mounts) != 1 || !first.Mounts[0].Writable || spec.Cleanup.Mounts[0].Writable || spec.Cleanup.Env["B"] != "shared" {
		t.Errorf("got %v and %v", first, spec.Cleanup)
	}
	if len(spec.Files) != 3 || spec.Files[1].Name != "b.sh" || spec.Files[2].Name != "data" {
		t.Errorf("the files are %v", spec.Files)
	}
}

func TestAJobFileSavedOnWindowsIsTheSameJob(t *testing.T) {
	clean, saved := loadEveryKey(t, everyKey).Spec, loadEveryKey(t, "\uFEFF"+strings.ReplaceAll(everyKey, "\n", "\r\n\r\n")).Spec
	for _, file := range slices.Concat(clean.Files, saved.Files) {
		file.Hash = "" // The two copies were written at different times.
	}
	if !proto.Equal(clean, saved) {
		t.Errorf("got %v, want %v", saved, clean)
	}
}

func TestFaultsCiteTheirLine(t *testing.T) {
	const start = "stages:\n  - command: x\n"
	for text, want := range map[string]string{
		"":                                        "job.yaml: the job has nothing to run",
		start + "    count: 0\n":                  "job.yaml:3: count must be more than 0",
		start + "    gpus: 0.5\n":                 "job.yaml:3: stages.0.gpus: cannot read",
		start + "    resources: {gpu: 1}\n":       "job.yaml:3: stages.0.resources: gpu is built in",
		start + "    cpu: 0.001\n":                `job.yaml:3: stage "main": cpu is 0.001`,
		start + "    each: none.txt\n":            "job.yaml:3: ",
		start + "    count: 2\n    each: f\n":     "job.yaml:4: count, each and each_row",
		start + "env:\n  A: 1\n  RUNG_X: 2\n":     "job.yaml:5: variables that begin with RUNG_",
		start + "files:\n  - job.yaml\n  - '*.c'": "job.yaml:5: no such file or folder",
		start + "  - name: second\n":              `job.yaml:3: stage "second": there is no command`,
	} {
		s, err := Load(folder(t, "job.yaml", text))
		if err == nil {
			err = s.Check()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestTheSchemaAndTheManualListEveryKey(t *testing.T) {
	text, err := Schema()
	if err != nil {
		t.Fatal(err)
	}
	var job schema
	if err := json.Unmarshal(text, &job); err != nil {
		t.Fatal(err)
	}
	manual, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "reference", "jobs.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range []*schema{&job, job.Properties["stages"].Items} {
		if len(object.Properties) < 10 {
			t.Errorf("the schema has only %v", object.Properties)
		}
		for key, property := range object.Properties {
			if property.Description == "" || len(property.Types) == 0 || !strings.Contains(string(manual), "| `"+key+"` |") {
				t.Errorf("%s lacks a description, a type, or a row in docs/reference/jobs.md", key)
			}
		}
	}
}

func TestListsGiveTheSameItemsHoweverTheyAreSaved(t *testing.T) {
	const lines = `{"RUNG_ITEM":"a b"}` + "\n" + `{"RUNG_ITEM":"$(c)"}` + "\n"
	for _, text := range []string{"a b\n$(c)", "\uFEFFa b\r\n\r\n$(c) \r\n", "a b\r$(c)\r"} {
		if items, err := ReadLines(folder(t, "list", text)); err != nil || items.lines.String() != lines {
			t.Errorf("%q: got %v, %v", text, items, err)
		}
	}
	for text, want := range map[string]string{
		"\"a b\";;\r\n;;\r\n$(c);;\r\n": lines,
		"a,b\n":                         `{"RUNG_ITEM":"a,b"}` + "\n",
	} {
		if items, err := ReadLines(folder(t, "list.csv", text)); err != nil || items.lines.String() != want {
			t.Errorf("%q: got %v, %v", text, items, err)
		}
	}
	const rows = `{"RUNG_ITEM":"rate=0.1 path=a,b","path":"a,b","rate":"0.1"}` + "\n"
	for _, text := range []string{"rate,path\n0.1,\"a,b\"", "\uFEFFrate;PATH;\r\n;;\r\n0.1;a,b;\r\n", "sep=;\nrate;path\n0.1; a,b", "rate\tpath\n0.1\ta,b\n"} {
		if items, err := ReadRows(folder(t, "table", text)); err != nil || items.lines.String() != rows {
			t.Errorf("%q: got %v, %v", text, items, err)
		}
	}
}

func TestRowsThatOnlyResembleUnitsOrTotalsAreTasks(t *testing.T) {
	for _, text := range []string{"depth,seed\nnone,1\n2,1\n3,1\n", "pool,seed\nmax,1\nmean,1\nsum,1\n", "gpus;seed\n\"0,1\";1\n2;1\n3;1\n"} {
		if items, err := ReadRows(folder(t, "table", text)); err != nil || items.count != 3 {
			t.Errorf("%q: got %v, %v", text, items, err)
		}
	}
}

func TestAnAmbiguousTableIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\n":                             "needs a first row",
		"1,2\n3,4\n":                        `table:1: "1" cannot name`,
		"a b,a_b\n1,2\n":                    "table:1: two columns",
		"PATH,path\n1,2\n":                  "table:1: two columns",
		"a,b\n1,2\n\n3\n":                   "table:4: the row ends before the column b",
		"a,b\n1,2,5\n":                      `table:2: the value "5" is in column 3`,
		"Title\na,b\n1,2\n":                 "table:1: the row seems to be a title",
		"Title\na;b\n1;2\n":                 "table:1: the row seems to be a title",
		",Title\na,b\n1,2\n":                "table:1: the row seems to be a title",
		"id name\n1 a\n2 b\n":               `table:1: single spaces do not show whether "id name" is one column or several`,
		"id  name\n1   Ann Lee\n":           `table:2: the value "Lee" is in column 3`,
		"id  name  group\n1         x\n":    "table:2: the row ends before the column group",
		"id,name\n1,Lee, Ann\n2,Ray, Bob\n": `table:2: the value "Ann" is in column 3`,
		"a,b\n,kg\nx,1\ny,2\n":              "table:2: the row has no number",
		"a,b\nx,1\ny,2\nTotal,3\n":          "table:4: the row seems to be a total",
		"a;b\nx;1\ny;0,5\n":                 `table:3: "0,5" seems to have a decimal comma`,
	} {
		if _, err := ReadRows(folder(t, "table", text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

package streaming

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/hdfs"
)

// Each attempt of the last stage writes its part to HDFS under a name of its own, and leaves a receipt as its output.
// Rung keeps the output of one attempt of each task, so the receipts say which files are the result. One further task
// moves those into a folder, and renames that into place. The job's cleanup removes what is left.

const commitStage = "commit"

// A target is an output folder on HDFS.
type target struct {
	hdfs.Service `json:"service"`
	Folder       string `json:"folder"`
	// Staging is a hidden folder beside it, which is this job's alone.
	Staging string `json:"staging"`
}

// A receipt is for one attempt's part.
type receipt struct {
	Path string `json:"path"`
	ID   uint64 `json:"id"`
}

// checkTarget makes sure that an output on HDFS does not exist, and can be written.
func (j *Job) checkTarget() error {
	r, folder, err := j.remotes.locate(j.Output)
	if err != nil {
		return err
	}
	folder = path.Clean(folder)
	j.Output = r.url(folder)
	j.target = &target{Service: r.Service, Folder: folder, Staging: path.Join(path.Dir(folder), stagingPrefix+rand.Text())}
	if _, err = r.Stat(folder); err == nil {
		return outputExists(j.Output)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = r.MkdirAll(j.target.Staging)
	}
	if err != nil {
		return fmt.Errorf("cannot write the output %q: %w", j.Output, err)
	}
	info, err := r.Stat(j.target.Staging)
	if err == nil {
		err = hdfs.CheckReplicated(j.Output, info)
	}
	return cmp.Or(err, r.RemoveAll(j.target.Staging)) // The job may never run.
}

// AddCleanup has a job that writes to HDFS tidy up there, before any cleanup of the user's own.
func (j *Job) AddCleanup(spec *api.JobSpec) {
	if j.target == nil {
		return
	}
	if spec.Cleanup == nil {
		spec.Cleanup = &api.StageSpec{Constraints: spec.Stages[0].Constraints}
	}
	spec.Cleanup.Command = task{Target: j.target, Discard: true, Then: spec.Cleanup.Command}.command()
}

// store moves the task's part to HDFS, and leaves a receipt in its place.
func (t *target) store() error {
	files := &hdfs.FS{Service: t.Service}
	defer files.Close()
	local, err := partPath()
	if err != nil {
		return err
	}
	part, err := os.Open(local)
	if err != nil {
		return err
	}
	defer part.Close()
	info, err := part.Stat()
	if err != nil {
		return err
	}
	// The _ keeps a glob over the output's parent from taking these for input.
	name := path.Join(t.Staging, "_attempts", info.Name()+"."+rand.Text())
	if err = files.MkdirAll(path.Dir(name)); err == nil {
		err = files.Write(name, io.NewSectionReader(part, 0, info.Size()))
	}
	if err == nil {
		info, err = files.Stat(name)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s to HDFS: %w", filepath.Base(local), err)
	}
	text, _ := json.Marshal(receipt{name, hdfs.ID(info)}) // A string and a number cannot fail.
	return os.WriteFile(local, text, 0o666)
}

// readReceipts returns them by the names of their parts.
func readReceipts() (map[string]receipt, error) {
	paths, err := filepath.Glob(filepath.Join(os.Getenv("RUNG_IN"), "*", "*", "part-*"))
	if err != nil {
		return nil, err
	}
	receipts := map[string]receipt{}
	for _, name := range paths {
		if index := filepath.Base(filepath.Dir(name)); filepath.Base(name) != fmt.Sprintf("part-%05s", index) {
			continue // The user's command left it.
		}
		text, err := os.ReadFile(name)
		var r receipt
		if err = cmp.Or(err, json.Unmarshal(text, &r)); err != nil {
			return nil, fmt.Errorf("cannot read the receipt for %s: %w", filepath.Base(name), err)
		}
		receipts[filepath.Base(name)] = r
	}
	return receipts, nil
}

// commit makes the output folder of so many parts. An attempt goes on from wherever an earlier one stopped.
func (t *target) commit(parts int) error {
	files := &hdfs.FS{Service: t.Service}
	defer files.Close()
	receipts, err := readReceipts()
	if err != nil {
		return err
	} else if len(receipts) != parts {
		return fmt.Errorf("there are receipts for %d of %d parts; run the job again", len(receipts), parts)
	}
	holds := func(folder, part string) bool {
		info, err := files.Stat(path.Join(folder, part))
		return err == nil && hdfs.ID(info) == receipts[part].ID
	}
	// A folder gets its name only once it is whole, so one part says whose it is.
	if err := t.assemble(files, receipts, holds); err != nil && !holds(t.Folder, "part-00000") {
		return fmt.Errorf("cannot write the output %s on HDFS: %w", t.Folder, err)
	}
	t.discard(files)
	return nil
}

func (t *target) assemble(files *hdfs.FS, receipts map[string]receipt, holds func(folder, part string) bool) error {
	result := path.Join(t.Staging, "_result")
	if err := files.MkdirAll(result); err != nil {
		return err
	}
	for part, r := range receipts {
		if err := files.Rename(r.Path, path.Join(result, part)); err != nil && !holds(result, part) {
			return fmt.Errorf("%w; a job that has ended leaves no parts to retry with, so run it anew", err)
		}
	}
	marker := path.Join(result, successMarker)
	if _, missing := files.Stat(marker); missing != nil {
		if err := files.Write(marker, io.NewSectionReader(strings.NewReader(""), 0, 0)); err != nil {
			return err
		}
	}
	if _, err := files.Stat(t.Folder); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, errors.New("something else made it while the job ran; remove it, or name another"))
	}
	return files.Rename(result, t.Folder)
}

// discard fails no task, since what it leaves is hidden and is no part of a result.
func (t *target) discard(files *hdfs.FS) {
	if err := files.RemoveAll(t.Staging); err != nil {
		fmt.Fprintf(os.Stderr, "rung: %s is left on HDFS: %v; remove it\n", t.Staging, err)
	}
}

// cleanUp then becomes the user's own cleanup, if there is one.
func (t *target) cleanUp(then []string) error {
	files := &hdfs.FS{Service: t.Service}
	t.discard(files)
	files.Close()
	if len(then) == 0 {
		return nil
	}
	return syscall.Exec(then[0], then, os.Environ())
}

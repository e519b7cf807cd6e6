package health

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/unit"
	"github.com/moby/sys/mountinfo"
)

// plannedMount is a place where the host's own configuration says that something is to be mounted.
type plannedMount struct {
	point string
	// file is where it says so.
	file string
	// byHand means that the host mounts it only when it is told to, so it may well be missing.
	byHand bool
}

func (p plannedMount) complaint() string {
	return fmt.Sprintf("%s is not mounted, though %s says that it should be, so tasks would use the directory beneath it", p.point, p.file)
}

func (p plannedMount) advice() string {
	return fmt.Sprintf("Mount it. If it is meant to be a plain directory, take it out of %s.", p.file)
}

// plannedMounts reads fstab, systemd's units and the automounter's maps beneath root. A file that is missing plans nothing.
func plannedMounts(root string) []plannedMount {
	planned := slices.Concat(inFstab(root), inUnits(root), inAutofsMaps(root))
	for i := range planned {
		planned[i].point = filepath.Clean(planned[i].point)
	}
	return slices.DeleteFunc(planned, func(p plannedMount) bool { return !filepath.IsAbs(p.point) || p.point == "/" })
}

// rowsOf returns the words of each line that is neither blank nor a comment.
func rowsOf(file string) (rows [][]string) {
	text, _ := os.ReadFile(file) // Most hosts have only some of these files.
	for line := range strings.Lines(strings.ReplaceAll(string(text), "\\\n", " ")) {
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' {
			rows = append(rows, words)
		}
	}
	return rows
}

func matching(root string, patterns ...string) (files []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(root + pattern) // The patterns are sound.
		files = append(files, found...)
	}
	return files
}

func inFstab(root string) (planned []plannedMount) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\134`, `\`)
	file := root + "/etc/fstab"
	for _, row := range rowsOf(file) {
		if len(row) >= 2 && (len(row) == 2 || row[2] != "swap" && row[2] != "ignore") {
			byHand := len(row) > 3 && slices.Contains(strings.Split(row[3], ","), "noauto")
			planned = append(planned, plannedMount{point: unescape.Replace(row[1]), file: file, byHand: byHand})
		}
	}
	return planned
}

// inUnits takes the units that the admin wrote or enabled, and has not masked. A distribution ships others that it never starts.
func inUnits(root string) (planned []plannedMount) {
	for _, file := range matching(root, "/etc/systemd/system/*mount", "/run/systemd/system/*mount", "/etc/systemd/system/*.wants/*mount", "/etc/systemd/system/*.requires/*mount") {
		name, kind := filepath.Base(file), filepath.Ext(file)
		mask, _ := os.Readlink(root + "/etc/systemd/system/" + name) // Most are not links.
		if (kind == ".mount" || kind == ".automount") && mask != os.DevNull {
			planned = append(planned, plannedMount{point: unit.UnitNamePathUnescape(strings.TrimSuffix(name, kind)), file: file})
		}
	}
	return planned
}

func inAutofsMaps(root string) (planned []plannedMount) {
	for _, master := range matching(root, "/etc/auto.master", "/etc/auto.master.d/*.autofs", "/etc/autofs/auto.master", "/etc/autofs/auto.master.d/*.autofs") {
		for _, row := range rowsOf(master) {
			switch {
			case len(row) < 2 || row[1] == "-null":
			case row[0] != "/-":
				planned = append(planned, plannedMount{point: row[0], file: master})
			default:
				// The keys of a direct map are its mount points.
				file := strings.TrimPrefix(row[1], "file:")
				if !filepath.IsAbs(file) {
					file = "/etc/" + file
				}
				for _, entry := range rowsOf(root + file) {
					planned = append(planned, plannedMount{point: entry[0], file: root + file})
				}
			}
		}
	}
	return planned
}

// absentMounts finds the planned mounts that are not there. The checks of all allowed mounts share what it reads.
type absentMounts struct {
	// root is empty but in tests.
	root   string
	latest atomic.Pointer[mountSurvey]
}

type mountSurvey struct {
	at     time.Time
	absent []plannedMount
}

func (a *absentMounts) list() ([]plannedMount, error) {
	const freshFor = 500 * time.Millisecond
	if latest := a.latest.Load(); latest != nil && time.Since(latest.at) < freshFor {
		return latest.absent, nil
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	mounted := func(point string) bool {
		return slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint == point })
	}
	var absent []plannedMount
	for _, planned := range plannedMounts(a.root) {
		// Links are followed only now, since a look at what is mounted could hang.
		if !mounted(planned.point) {
			planned.point = withoutLinks(planned.point)
			if !mounted(planned.point) {
				absent = append(absent, planned)
			}
		}
	}
	a.latest.Store(&mountSurvey{time.Now(), absent})
	return absent, nil
}

func withoutLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

package health

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rung/rung/internal/resource"
)

// mount is an allowed mount that is watched.
type mount struct {
	Mount
	// wasMounted is whether the path has been seen to be a mount point. Only the probe touches it.
	wasMounted bool
	absent     *absentMounts
}

// mountsOf keeps what is known of the mounts that stay.
func mountsOf(wanted []Mount, known []*mount) []*mount {
	var mounts []*mount
	absent := &absentMounts{}
	for _, w := range wanted {
		if slices.ContainsFunc(mounts, func(m *mount) bool { return m.Path == w.Path }) {
			continue
		}
		if at := slices.IndexFunc(known, func(m *mount) bool { return m.Mount == w }); at >= 0 {
			mounts = append(mounts, known[at])
		} else {
			mounts = append(mounts, &mount{Mount: w, absent: absent})
		}
	}
	return mounts
}

func (m *mount) check() check {
	return check{code: "mount", mount: m.Path, subject: "the mount " + m.Path, hungAdvice: hungDiskAdvice, probe: m.probe}
}

// probe writes nothing, and takes a refusal as an answer, because a file server may treat root as nobody.
func (m *mount) probe(context.Context, bool) reading {
	const threshold = "gone, hung or broken"
	usage, err := statDisk(m.Path)
	if errors.Is(err, fs.ErrPermission) {
		return passed("answers, closed to root", threshold)
	}
	if err != nil {
		return passed(err.Error(), threshold).fail(fmt.Sprintf("the mount %s is broken: %v", m.Path, err),
			"Mount it again, or take it off the agent's allowed mounts.")
	}
	above, err := deviceOf(filepath.Dir(filepath.Clean(m.Path)))
	mounted := err == nil && above != usage.device
	m.wasMounted = m.wasMounted || mounted
	r := passed(fmt.Sprintf("%s free", resource.Bytes(usage.space.free)), threshold)
	absent, listErr := m.absent.list()
	if listErr != nil {
		return r.warn("cannot list the host's mounts: "+listErr.Error(), "See that /proc is mounted.")
	}
	path := withoutLinks(m.Path)
	missing := slices.IndexFunc(absent, func(p plannedMount) bool {
		return strings.HasPrefix(path+"/", p.point+"/") || strings.HasPrefix(p.point, path+"/") && !p.byHand
	})
	switch {
	case missing >= 0:
		return passed("not mounted", threshold).fail(absent[missing].complaint(), absent[missing].advice())
	case m.wasMounted && !mounted && err == nil:
		return passed("not mounted", threshold).fail(fmt.Sprintf("%s is no longer mounted, so tasks would use the empty directory beneath it", m.Path),
			"Mount it again. If it is now meant to be a plain directory, restart the agent.")
	case m.Writable && isReadOnly(m.Path):
		return passed("read-only", threshold).fail(fmt.Sprintf("the mount %s is read-only", m.Path),
			"Look for disk errors (dmesg) and mount it for writing, or allow it only for reading.")
	case m.Writable && usage.space.total > 0 && usage.space.free == 0:
		// Tasks still get it: the one that would clear it needs it.
		return r.warn(fmt.Sprintf("the mount %s is full", m.Path), "Free space on it.")
	}
	return r
}

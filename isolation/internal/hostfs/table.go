// Package hostfs knows where things lie in the host's tree of mounts, and so which paths are closed to a user.
// Init links it, so it stands on the standard library alone.
package hostfs

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rung/rung/internal/paths"
)

// Mount is a line of /proc/PID/mountinfo.
type Mount struct {
	ID, Parent string
	Device     string
	// Root is the directory of the file system that is shown at Point.
	Root, Point  string
	Type, Source string
	// Options are the file system's own.
	Options string
}

// Table is the host's mounts at one moment.
type Table struct {
	// Visible leaves out those that a later mount has covered. A parent comes before its children.
	Visible []Mount
	top     Mount
	byID    map[string]Mount
	// on finds the mount that stands at a path of another.
	on map[spot]Mount
}

type spot struct{ parent, point string }

// Parse reads the text of a mountinfo file.
func Parse(mountinfo string) Table {
	t := Table{byID: map[string]Mount{}, on: map[spot]Mount{}}
	var all []Mount
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " - ")
		own, system := strings.Split(before, " "), strings.Split(after, " ")
		if len(own) < 5 || len(system) < 3 {
			continue
		}
		m := Mount{own[0], own[1], own[2], unescape(own[3]), unescape(own[4]), system[0], unescape(system[1]), system[2]}
		all, t.byID[m.ID] = append(all, m), m
	}
	for _, m := range all {
		if _, known := t.byID[m.Parent]; m.Point == "/" && (!known || m.Parent == m.ID) {
			t.top = m
		} else if known {
			t.on[spot{m.Parent, m.Point}] = m
		} else {
			// Under chroot the table lacks the mount that holds the root.
			t.on[spot{point: m.Point}] = m
		}
	}
	t.Visible = slices.DeleteFunc(all, func(m Mount) bool { return t.Holder(m.Point).ID != m.ID })
	slices.SortFunc(t.Visible, func(a, b Mount) int { return cmp.Compare(a.Point, b.Point) })
	return t
}

// unescape undoes the kernel's octal escapes, such as \040 for a space.
func unescape(field string) string {
	var text strings.Builder
	for {
		before, after, found := strings.Cut(field, `\`)
		text.WriteString(before)
		if !found || len(after) < 3 {
			return text.String()
		}
		code, _ := strconv.ParseUint(after[:3], 8, 8) // The kernel escapes every backslash too.
		text.WriteByte(byte(code))
		field = after[3:]
	}
}

// Holder returns the mount in which a path without links lies.
func (t Table) Holder(name string) Mount {
	holder := t.top
	if name != "/" {
		holder = t.Holder(path.Dir(name))
	}
	for {
		next, found := t.on[spot{holder.ID, name}]
		if !found {
			return holder
		}
		holder = next
	}
}

// Automounted reports whether an automounter made the mount.
func (t Table) Automounted(m Mount) bool { return t.byID[m.Parent].IsAutomount() }

// OtherProcs lists the mounts of proc besides /proc, as a chroot has. Each shows every task of the account,
// and leads to its files.
func (t Table) OtherProcs() []string {
	var points []string
	for _, m := range t.Visible {
		if m.Type == "proc" && m.Root == "/" && m.Point != "/proc" {
			points = append(points, m.Point)
		}
	}
	return points
}

// IsAutomount reports whether a look at the mount, or at a name in it, makes the host mount something there.
func (m Mount) IsAutomount() bool { return m.Type == "autofs" }

// IsIndirect tells an automount for the names in a directory from one for the directory itself.
func (m Mount) IsIndirect() bool { return slices.Contains(strings.Split(m.Options, ","), "indirect") }

// ServesTasks reports whether the mount is an automount that the host runtime's view should follow.
// Those that systemd makes on every host are not, or every sandbox would pay for them.
func (m Mount) ServesTasks() bool {
	return m.IsAutomount() && !WithinAny(m.Point, []string{"/proc", "/sys", "/dev", "/run", "/boot", "/efi"})
}

// MayHang reports whether a server or a daemon stands behind the mount.
func (m Mount) MayHang() bool {
	onDisk := !strings.HasPrefix(m.Device, "0:")
	return !onDisk && !slices.Contains([]string{"tmpfs", "devtmpfs", "sysfs", "rootfs", "overlay", "btrfs", "zfs"}, m.Type)
}

// location names a directory whatever path leads to it.
type location struct{ system, path string }

func (m Mount) location() location {
	if slices.Contains([]string{"nfs", "nfs4", "cifs", "smb3"}, m.Type) {
		// Different directories of one export have the same device and root. Only the source tells them apart.
		return location{"network", path.Join("/", m.Source, m.Root)}
	}
	return location{m.Device, m.Root}
}

// WithinAny is paths.Within for any of the directories.
func WithinAny(name string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return paths.Within(name, dir) })
}

// Rebase returns where name, which is within from, lies when from is shown at to.
func Rebase(name, from, to string) string { return path.Join(to, name[len(from):]) }

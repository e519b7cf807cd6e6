package pid1

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// listAccount gives the account an entry with its home, which for the shared one is the work directory. Java and ssh
// take the home from there, and neither an image nor the host need have an entry for it at all.
func (sb *sandbox) listAccount() error {
	a := sb.Account
	about, home, groups := "Rung task", wire.WorkDir, []wire.Group{{Name: a.Name, GID: a.GID}}
	group := sb.readList("/etc/group")
	if a.Person != nil {
		about, home, groups = a.Name, a.Person.Home, a.Person.Groups
	} else if len(without(group, "", a.GID)) < len(group) {
		groups = nil // The host's name for it stands.
	}
	passwd := without(sb.readList("/etc/passwd"), a.Name, a.UID) + fmt.Sprintf("%s:x:%d:%d:%s:%s:/bin/sh\n", a.Name, a.UID, a.GID, about, home)
	if err := sb.replaceList("passwd", passwd); err != nil || len(groups) == 0 {
		return err
	}
	// The first entry for a name or an id counts, so these go before the host's.
	var own strings.Builder
	for _, g := range groups {
		if g.Name != "" {
			fmt.Fprintf(&own, "%s:x:%d:\n", g.Name, g.GID)
		}
	}
	return sb.replaceList("group", own.String()+group)
}

// without drops the lines for a name or an id, which are the first and the third field in both lists.
func without(list, name string, id uint32) string {
	var kept strings.Builder
	for line := range strings.Lines(list) {
		if fields := strings.SplitN(line, ":", 4); len(fields) < 4 || fields[0] != name && fields[2] != strconv.FormatUint(uint64(id), 10) {
			kept.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return kept.String()
}

// readList takes anything but a regular file as empty, for an image may hold a pipe or a device there.
func (sb *sandbox) readList(name string) string {
	const limit = 16 << 20
	fd, err := sb.find(name, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return ""
	}
	file, err := os.Open(wire.FDPath(fd))
	if err != nil {
		return ""
	}
	defer file.Close()
	list, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(list)
}

// replaceList keeps the list where the mount of the task's directories will cover it.
func (sb *sandbox) replaceList(name, list string) error {
	fd, err := sb.mountPoint(wire.TaskDir+"/."+name, false)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := os.WriteFile(wire.FDPath(fd), []byte(list), 0); err != nil {
		return err
	}
	point, err := sb.mountPoint("/etc/"+name, false)
	if err != nil {
		return err
	}
	defer unix.Close(point)
	return pathError("mount", "/etc/"+name, attach(fd, point, readOnly))
}

package hostfs

import (
	"errors"
	"maps"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/isolation/internal/wire"
)

// Access says which of the host's paths one user may read. Its paths have no links in them.
type Access struct {
	rulings map[string]ruling
	// Links holds the target of each symbolic link on the way to an open path.
	Links map[string]string
}

type ruling struct {
	open bool
	// depth orders the rules that reach one path by different ways. The one for the deeper directory decides.
	depth int
}

// Link is a symbolic link. The zero Link stands for any other file.
type Link struct {
	Target string
	Owner  uint32
}

// ReadLink looks at a file with the caller's rights.
func ReadLink(name string) (Link, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(name, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFLNK {
		return Link{}, err
	}
	target, err := os.Readlink(name)
	return Link{target, stat.Uid}, err
}

// Judge applies each rule wherever the host shows its directory: behind links, and through every mount of the same
// file system. It wakes no automount. Tasks run as account, and look is ReadLink or stands in for it.
func (t Table) Judge(rules []wire.Rule, account uint32, look func(name string) (Link, error)) Access {
	a := Access{rulings: map[string]ruling{}, Links: map[string]string{}}
	for _, rule := range rules {
		name, links, err := t.follow(rule.Path, look)
		byTask := slices.ContainsFunc(slices.Collect(maps.Values(links)), func(link Link) bool { return link.Owner == account })
		switch {
		case errors.Is(err, unix.ELOOP): // It leads nowhere.
		case rule.Open && (err != nil || byTask): // A task could point its own entry at another user's directory.
		case err != nil:
			// The file system does not say where the directory is, so all of it is closed.
			a.note(t.Holder(name).Point, ruling{depth: math.MaxInt})
		default:
			t.spread(a, name, rule.Open)
			for at, link := range links {
				if rule.Open {
					a.Links[at] = link.Target
				}
			}
		}
	}
	return a
}

// follow returns a path without its links, or with an error the path that gave it.
// What does not exist, or is yet to be automounted, is taken as it is written.
func (t Table) follow(name string, look func(string) (Link, error)) (string, map[string]Link, error) {
	const maxLinks = 40
	here, ahead, links := "/", strings.Split(name, "/"), map[string]Link{}
	for followed := 0; len(ahead) > 0; {
		here, ahead = path.Join(here, ahead[0]), ahead[1:]
		if holder := t.Holder(here); holder.Point == here || holder.IsAutomount() {
			continue
		}
		link, err := look(here)
		switch {
		case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.EACCES), errors.Is(err, unix.ENAMETOOLONG):
		case err != nil:
			return here, nil, err
		case link.Target != "":
			followed++
			if followed > maxLinks {
				return here, nil, unix.ELOOP
			}
			links[here] = link
			here, ahead = path.Dir(here), append(strings.Split(link.Target, "/"), ahead...)
			if path.IsAbs(link.Target) {
				here = "/"
			}
		}
	}
	return here, links, nil
}

// spread notes a ruling at every path that shows the directory, or a part of it.
func (t Table) spread(a Access, name string, open bool) {
	holder := t.Holder(name)
	dir := holder.location()
	dir.path = Rebase(name, holder.Point, dir.path)
	v := ruling{open, len(dir.path)}
	a.note(name, v)
	for _, m := range t.Visible {
		switch shown := m.location(); {
		case shown.system != dir.system:
		case paths.Within(shown.path, dir.path):
			a.note(m.Point, v)
		case paths.Within(dir.path, shown.path):
			if alias := Rebase(dir.path, shown.path, m.Point); t.Holder(alias).ID == m.ID {
				a.note(alias, v)
			}
		}
	}
}

// note lets two entries for one directory add up.
func (a Access) note(name string, v ruling) {
	if old, found := a.rulings[name]; !found || v.depth > old.depth || v.depth == old.depth && v.open {
		a.rulings[name] = v
	}
}

// Closed reports whether the longest rule that holds a path closes it.
func (a Access) Closed(name string) bool {
	for ; ; name = path.Dir(name) {
		if v, found := a.rulings[name]; found {
			return !v.open
		} else if name == path.Dir(name) {
			return false
		}
	}
}

// Edges lists the paths beneath dir that are closed in an open directory, or else those that are open in a closed one.
// A parent comes before its children.
func (a Access) Edges(dir string, closed bool) []string {
	var edges []string
	for name, v := range a.rulings {
		if name != dir && paths.Within(name, dir) && v.open != closed && a.Closed(path.Dir(name)) != closed {
			edges = append(edges, name)
		}
	}
	slices.Sort(edges)
	return edges
}

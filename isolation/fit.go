package isolation

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// fit is the one rule for using a sandbox or its init again. An attempt has one, and so has an idle sandbox.
// Whatever is set up once for an init belongs in owner, and whatever is set up once for a sandbox belongs in view.
// What init sets up anew for each attempt, from its wire.Start, belongs in neither.
type fit struct {
	// owner is equal for attempts that may use one init in turn. It is empty if none may follow.
	owner string
	// view is equal for attempts that may use one sandbox in turn. It is empty if none may follow, and in a sandbox
	// that has had no attempt yet.
	view string
	// person is empty for the shared account, for which alone spares are made.
	person string
	// disk is the work disk of all the sandboxes of one init. Even a spare has one.
	disk string
}

func (s Spec) fit() fit {
	if s.Fence.hasDevices() || s.Gang != nil {
		return fit{person: s.As.key(), disk: s.Disk} // The next attempt may have other devices, or be of no gang.
	}
	return fit{owner: s.User, person: s.As.key(), view: s.viewKey(), disk: s.Disk}
}

// viewKey holds inode numbers because a mount keeps showing a file that has since been replaced.
func (s Spec) viewKey() string {
	if s.Job == "" {
		return ""
	}
	key := fmt.Sprintf("%q %#v %#v", s.Job, s.Mounts, s.Rules)
	shown := append([]File{{Source: s.In}, {Source: s.JobDir, Name: ".."}}, s.Files...)
	if s.Image != nil {
		shown = append(shown, File{Source: s.Image.Root, Name: "."})
	}
	for _, file := range shown {
		if file.Source == "" {
			continue
		}
		info, err := os.Stat(file.Source)
		if err != nil || strings.ContainsRune(file.Name, '/') {
			return ""
		}
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			key += fmt.Sprintf(" %q %d %d", file.Name, stat.Dev, stat.Ino)
		}
	}
	return key
}

// unused reports whether an idle sandbox's init has had no attempt.
func (f fit) unused() bool { return f == fit{disk: f.disk} }

// saving ranks the idle sandboxes that could take an attempt.
type saving int

const (
	unfit saving = iota
	// A spare serves anyone, and must then be replaced.
	spare
	sameInit
	sameSandbox
)

func (f fit) saves(want fit) saving {
	switch {
	case f.person != want.person, f.disk != want.disk:
		return unfit
	case f.unused():
		return spare
	case f.owner != want.owner:
		return unfit
	case f.view == "":
		return sameInit
	case f.view == want.view:
		return sameSandbox
	default:
		return unfit
	}
}

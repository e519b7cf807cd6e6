package bundle

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// A Tree is a file system to pack from. It is given only clean, absolute paths with no link before
// their last part, and so never has to follow one.
type Tree interface {
	Lstat(path string) (fs.FileInfo, error)
	// Readlink gives EINVAL for what is not a link, as the system does.
	Readlink(path string) (string, error)
	OpenFile(path string, flag int) (*os.File, error)
}

// host is the caller's own file system. The value is the current directory, which the caller
// may be able to use though it cannot search the directories above.
type host string

func (h host) short(name string) string {
	if rest, ok := beneath(string(h), name); ok && h != "" {
		return rest
	}
	return name
}

func (h host) Lstat(name string) (fs.FileInfo, error) { return os.Lstat(h.short(name)) }
func (h host) Readlink(name string) (string, error)   { return os.Readlink(h.short(name)) }

func (h host) OpenFile(name string, flag int) (*os.File, error) {
	return os.OpenFile(h.short(name), flag, 0)
}

// beneath gives what name adds to dir, which is "." for dir itself.
func beneath(dir, name string) (rest string, ok bool) {
	if name == dir {
		return ".", true
	}
	return strings.CutPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// maxHops is how many links Linux follows in one path.
const maxHops = 40

// resolve follows every link in a path that starts from dir, as the kernel would. readlink gives "" for what is no link.
func resolve(dir, name string, readlink func(string) (string, error)) (string, error) {
	for hops := 0; name != ""; {
		if path.IsAbs(name) {
			dir = "/"
		}
		part, rest, _ := strings.Cut(strings.TrimLeft(name, "/"), "/")
		next, rest := path.Join(dir, part), strings.TrimLeft(rest, "/")
		var target string
		if part != "" && part != "." && part != ".." {
			var err error
			if target, err = readlink(next); err != nil {
				return "", err
			}
		}
		if target == "" {
			dir, name = next, rest
			continue
		}
		hops++
		if hops > maxHops {
			return "", syscall.ELOOP
		}
		name = target + "/" + rest
	}
	return dir, nil
}

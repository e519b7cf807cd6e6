package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// Pack writes a bundle of the named files and directories of root; the name
// "." stands for all that root holds. Links are stored as links. It is safe
// for root to run over a tree that a hostile task left: it reads nothing
// outside root, and refuses pipes, sockets and devices without opening them.
func Pack(w io.Writer, root *os.Root, names []string, limits Limits) (Summary, error) {
	sources := make([]Source, len(names))
	for i, name := range names {
		sources[i] = Source{Path: name, Name: name}
	}
	return pack(w, confined{root}, sources, limits)
}

// A Source is a file or directory, and the name that it takes in a bundle.
// The name "." puts a directory's content at the top.
type Source struct{ Path, Name string }

// PackPaths is Pack for the caller's own files, wherever they are. It follows
// links, since what they point to would not be there on another host.
func PackPaths(w io.Writer, sources []Source, limits Limits) (Summary, error) {
	return pack(w, following(""), sources, limits)
}

func pack(w io.Writer, top folder, sources []Source, limits Limits) (Summary, error) {
	p := packer{out: NewWriter(w, limits)}
	for _, source := range distinct(sources) {
		if err := p.entry(top, source.Path, source); err != nil {
			return Summary{}, err
		}
	}
	return p.out.Close()
}

// distinct sorts sources as a walk would meet them, and drops those that an
// earlier one already brings.
func distinct(sources []Source) []Source {
	sorted := make([]Source, len(sources))
	for i, s := range sources {
		sorted[i] = Source{Path: s.Path, Name: path.Clean(s.Name)}
	}
	walkOrder := func(s Source) string {
		if s.Name == "." {
			return ""
		}
		return strings.ReplaceAll(s.Name, "/", "\x00")
	}
	slices.SortStableFunc(sorted, func(a, b Source) int { return cmp.Compare(walkOrder(a), walkOrder(b)) })
	pathOf := map[string]string{}
	return slices.DeleteFunc(sorted, func(s Source) bool {
		for name, rest := s.Name, ""; ; name, rest = path.Dir(name), path.Join(path.Base(name), rest) {
			if from, ok := pathOf[name]; ok && path.Join(from, rest) == path.Clean(s.Path) {
				return true
			}
			if name == path.Dir(name) {
				pathOf[s.Name] = s.Path
				return false
			}
		}
	})
}

type packer struct {
	out       *Writer
	listed    int           // Names read from directories so far.
	ancestors []fs.FileInfo // The directories being walked.
}

// entry packs what dir holds under base. at says where that is, for messages
// and for the bundle.
func (p *packer) entry(dir folder, base string, at Source) error {
	info, err := dir.stat(base)
	if err != nil {
		return fileError("read", at.Path, err)
	}
	switch mode := info.Mode(); {
	case mode.IsRegular():
		return p.file(dir, base, at)
	case mode.IsDir():
		return p.directory(dir, base, at, info)
	case mode&fs.ModeSymlink != 0:
		target, err := dir.readlink(base)
		if err != nil {
			return fileError("read", at.Path, err)
		}
		return p.out.add(at.Name, modeLink, strings.NewReader(target))
	default:
		return notAFile(at.Path, mode)
	}
}

func notAFile(name string, mode fs.FileMode) error {
	kind := "a device"
	switch mode.Type() {
	case fs.ModeNamedPipe:
		kind = "a named pipe"
	case fs.ModeSocket:
		kind = "a socket"
	case fs.ModeDir:
		kind = "now a directory"
	}
	return fmt.Errorf("%q is %s, which cannot be copied as a file; remove it", name, kind)
}

func (p *packer) file(dir folder, base string, at Source) error {
	// It may have become a pipe since it was looked at.
	f, err := dir.open(base, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY)
	if err != nil {
		return fileError("read", at.Path, err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return fileError("read", at.Path, err)
	}
	if !info.Mode().IsRegular() {
		return notAFile(at.Path, info.Mode())
	}
	// A sparse terabyte costs its maker nothing: refuse it unread.
	if err := p.out.ledger.checkRoom(at.Name, info.Size()); err != nil {
		return err
	}
	return p.out.add(at.Name, fileMode(info.Mode()), f)
}

func (p *packer) directory(parent folder, base string, at Source, info fs.FileInfo) error {
	if slices.ContainsFunc(p.ancestors, func(a fs.FileInfo) bool { return os.SameFile(a, info) }) {
		return fmt.Errorf("%q leads back to a directory that holds it; remove the link", at.Path)
	}
	p.ancestors = append(p.ancestors, info)
	defer func() { p.ancestors = p.ancestors[:len(p.ancestors)-1] }()

	if at.Name != "." {
		if err := p.out.add(at.Name, modeDir, nil); err != nil {
			return err
		}
	}
	names, err := p.list(parent, base, at)
	if err != nil || len(names) == 0 {
		return err
	}
	dir, err := parent.enter(base)
	if err != nil {
		return fileError("read", at.Path, err)
	}
	defer dir.close()
	for _, name := range names {
		if err := p.entry(dir, name, Source{Path: path.Join(at.Path, name), Name: path.Join(at.Name, name)}); err != nil {
			return err
		}
	}
	return nil
}

// list returns a directory's names in order, and stops reading at the limit.
func (p *packer) list(parent folder, base string, at Source) ([]string, error) {
	f, err := parent.open(base, os.O_RDONLY|syscall.O_DIRECTORY)
	if err != nil {
		return nil, fileError("read", at.Path, err)
	}
	defer f.Close()
	var names []string
	for {
		batch, err := f.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			slices.Sort(names)
			return names, nil
		}
		if err != nil {
			return nil, fileError("read", at.Path, err)
		}
		if p.listed += len(batch); p.listed > p.out.ledger.limits.files() {
			return nil, p.out.ledger.tooMany()
		}
		names = append(names, batch...)
	}
}

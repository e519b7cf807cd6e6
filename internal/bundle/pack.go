package bundle

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"
)

// Pack writes a bundle of all that a tree's directory holds. A link to something else in that directory stays a link.
// Any other is replaced by what it points to, and one that leads nowhere is an error.
//
// It is safe for root to run over what a hostile task left: it reads only through the tree, and refuses
// pipes, sockets and devices without opening them.
func Pack(w io.Writer, tree Tree, dir string, limits Limits) (Summary, error) {
	p := &packer{tree: tree, travelling: map[string]string{}}
	return p.pack(w, place{path: dir, name: ".", shown: "."}, limits)
}

// A Source is one of the caller's own files or directories, and the name that it takes in a bundle.
type Source struct{ Path, Name string }

// A Shipment is sources that each have a bundle, and are unpacked side by side. The zero value is empty.
type Shipment struct {
	host   host
	places map[Source]place
	// names has the sources' names by their places' paths.
	names map[string]string
}

// Add finds a source. One that is itself a link stands for what it points to. Add them all before packing any.
func (s *Shipment) Add(source Source) (err error) {
	if s.places == nil {
		current, _ := syscall.Getwd() // Without it, only absolute paths are found.
		s.host, s.places, s.names = host(current), map[Source]place{}, map[string]string{}
	}
	at := place{name: source.Name, shown: source.Path}
	if at.path, err = (&packer{tree: s.host}).resolve(string(s.host), source.Path); err != nil {
		if target, notLink := os.Readlink(source.Path); notLink == nil {
			return brokenLink(at, target, err)
		}
		return fileError("read", source.Path, err)
	}
	s.places[source], s.names[at.path] = at, at.name
	return nil
}

// Pack writes the bundle of one source. A link to something in the shipment stays a link, even if that is missing.
// Any other is replaced by what it points to, which would not be there on another host.
func (s *Shipment) Pack(w io.Writer, source Source, limits Limits) (Summary, error) {
	p := &packer{tree: s.host, travelling: maps.Clone(s.names), mayDangle: true}
	return p.pack(w, s.places[source], limits)
}

// A place is something to pack: its path in the tree, its name in the bundle, and what messages call it.
type place struct{ path, name, shown string }

type packer struct {
	tree Tree
	// travelling has, by path, the names of the trees that will be there when the bundle is unpacked.
	travelling map[string]string
	mayDangle  bool

	out    *Writer
	listed int // Names read from directories so far.
}

func (p *packer) pack(w io.Writer, at place, limits Limits) (Summary, error) {
	p.out = NewWriter(w, limits)
	if err := p.top(at); err != nil {
		return Summary{}, err
	}
	return p.out.Close()
}

// top packs what no directory of the bundle brings. Links within it stay links.
func (p *packer) top(at place) error {
	p.travelling[at.path] = at.name
	defer delete(p.travelling, at.path)
	return p.entry(at)
}

func (p *packer) entry(at place) error {
	info, err := p.tree.Lstat(at.path)
	if err != nil {
		return fileError("read", at.shown, err)
	}
	switch mode := info.Mode(); {
	case mode.IsRegular():
		return p.file(at)
	case mode.IsDir():
		return p.directory(at, info)
	case mode&fs.ModeSymlink != 0:
		return p.link(at, info.ModTime())
	default:
		return notAFile(at.shown, mode)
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

func (p *packer) file(at place) error {
	// It may have become a pipe since it was looked at.
	f, err := p.tree.OpenFile(at.path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY)
	if err != nil {
		return fileError("read", at.shown, err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return fileError("read", at.shown, err)
	}
	if !info.Mode().IsRegular() {
		return notAFile(at.shown, info.Mode())
	}
	// A sparse terabyte costs its maker nothing: refuse it unread.
	if err := p.out.ledger.checkRoom(at.name, info.Size()); err != nil {
		return err
	}
	return p.out.add(at.name, fileMode(info.Mode()), info.ModTime(), f)
}

func (p *packer) directory(at place, info fs.FileInfo) error {
	if at.name != "." {
		if err := p.out.add(at.name, modeDir, info.ModTime(), nil); err != nil {
			return err
		}
	}
	names, err := p.list(at)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := p.entry(place{path.Join(at.path, name), path.Join(at.name, name), path.Join(at.shown, name)}); err != nil {
			return err
		}
	}
	return nil
}

// list returns a directory's names in order, and stops reading at the limit.
func (p *packer) list(at place) ([]string, error) {
	f, err := p.tree.OpenFile(at.path, os.O_RDONLY|syscall.O_DIRECTORY)
	if err != nil {
		return nil, fileError("read", at.shown, err)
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
			return nil, fileError("read", at.shown, err)
		}
		p.listed += len(batch)
		if p.listed > p.out.ledger.limits.files() {
			return nil, p.out.ledger.tooMany()
		}
		names = append(names, batch...)
	}
}

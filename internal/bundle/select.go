package bundle

import (
	"archive/tar"
	"archive/zip"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
)

// Select writes to tw, under prefix, the entries whose names match, or all of them if match is nil.
// A directory that matches brings all under it, and a link brings what it points to.
// match is given names without the prefix. Select returns the number of entries written.
func (b *Bundle) Select(tw *tar.Writer, prefix string, match func(name string) bool) (files int, err error) {
	chosen := b.files
	if match != nil {
		if chosen, err = b.withTargets(b.matching(match)); err != nil {
			return 0, err
		}
	}
	for _, f := range chosen {
		if err := b.send(tw, path.Join(prefix, nameOf(f)), f); err != nil {
			return files, err
		}
		files++
	}
	return files, nil
}

func (b *Bundle) matching(match func(name string) bool) (chosen []*zip.File) {
	chosenDirs := map[string]bool{}
	for _, f := range b.files {
		if name := nameOf(f); chosenDirs[path.Dir(name)] || match(name) {
			chosen = append(chosen, f)
			if f.Mode().IsDir() {
				chosenDirs[name] = true
			}
		}
	}
	return chosen
}

func isLink(f *zip.File) bool { return f.Mode().Type() == fs.ModeSymlink }

// withTargets adds all that the chosen links need, and keeps the bundle's order.
func (b *Bundle) withTargets(chosen []*zip.File) ([]*zip.File, error) {
	if !slices.ContainsFunc(chosen, isLink) {
		return chosen, nil
	}
	needed := map[*zip.File]bool{}
	var unseen []*zip.File
	need := func(f *zip.File) {
		if f != nil && !needed[f] {
			needed[f], unseen = true, append(unseen, f)
		}
	}
	needContent := func(dir string) {
		for _, name := range b.List(dir) {
			need(b.byName[name])
		}
	}
	readlink := func(name string) (string, error) {
		f := b.byName[name]
		if f == nil || !isLink(f) {
			return "", nil
		}
		need(f)
		return b.target(f)
	}
	for _, f := range chosen {
		need(f)
	}
	for wholeBundle := false; len(unseen) > 0; {
		f := unseen[0]
		unseen = unseen[1:]
		if !isLink(f) {
			needContent(nameOf(f))
			continue
		}
		// A bundle from an older node may have links that lead nowhere.
		end, err := resolve(path.Dir(nameOf(f)), path.Base(nameOf(f)), readlink)
		if err != nil && !errors.Is(err, syscall.ELOOP) {
			return nil, err
		}
		need(b.byName[end])
		if end == "." && !wholeBundle {
			wholeBundle = true
			needContent(end)
		}
	}
	return slices.DeleteFunc(slices.Clone(b.files), func(f *zip.File) bool { return !needed[f] }), nil
}

func (b *Bundle) target(link *zip.File) (string, error) {
	var target strings.Builder
	err := b.copyVerified(&target, link)
	return target.String(), err
}

func (b *Bundle) send(tw *tar.Writer, name string, f *zip.File) (err error) {
	header := &tar.Header{Name: name, Mode: int64(fileMode(f.Mode()))}
	stamp(header, timeOf(f))
	switch f.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		return tw.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = b.target(f); err != nil {
			return err
		}
		return tw.WriteHeader(header)
	default:
		header.Typeflag, header.Size = tar.TypeReg, int64(f.UncompressedSize64)
		if err := tw.WriteHeader(header); err != nil {
			return err
		}
		if b.delegate == nil || header.Size < b.delegateFrom {
			return b.copyVerified(tw, f)
		}
		at, err := extentOf(f)
		if err != nil {
			return err
		}
		return b.delegate(at)
	}
}

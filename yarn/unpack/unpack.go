// Package unpack turns a fetched resource into what its container sees: a file, or a folder of an archive's entries.
//
// The resource may be hostile. Nothing is written outside the given root, and only files, folders and links are made.
package unpack

import (
	"archive/zip"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/yarn/hadooppb"
)

// Limits bound what one resource may unpack to.
type Limits struct {
	Bytes   int64
	Entries int
}

// JobFile has the limits of a file that is sent with a job.
var JobFile = Limits{Bytes: int64(jobspec.MaxUploadBytes), Entries: bundle.MaxFiles}

// Resource makes name in root, which must not exist, from the resource's content. As in YARN, the ending of the
// resource's own name says what kind of archive it is, and one with no known ending stays a file. Every file can be run.
// After an error the caller removes what was made.
func Resource(root *os.Root, name string, resource *hadooppb.LocalResource, content *io.SectionReader, limits Limits) error {
	w := &writer{root: root, limits: limits}
	if err := w.resource(name, resource, content); err != nil {
		return fmt.Errorf("unpacking the resource %.300q: %w", resource.GetResource().GetFile(), err)
	}
	return nil
}

func (w *writer) resource(name string, resource *hadooppb.LocalResource, content *io.SectionReader) error {
	base := path.Base(resource.GetResource().GetFile())
	ends := func(ending string) bool { return strings.HasSuffix(strings.ToLower(base), ending) }
	var fill func() error
	switch {
	case resource.GetType() == hadooppb.LocalResourceType_FILE:
	case resource.GetType() == hadooppb.LocalResourceType_PATTERN && ends(".jar"):
		fill = func() error { return w.jarAndMatches(base, content, resource.GetPattern()) }
	case ends(".jar") || ends(".zip"):
		fill = func() error { return w.zip(content, func(string) bool { return true }) }
	case ends(".tar.gz") || ends(".tgz"):
		fill = func() error { return w.gzippedTar(content) }
	case ends(".tar"):
		fill = func() error { return w.tar(content) }
	}
	if fill == nil {
		return w.file(name, content)
	}
	if err := w.root.MkdirAll(path.Dir(name), mode); err != nil {
		return err
	}
	if err := w.root.Mkdir(name, mode); err != nil {
		return err
	}
	folder, err := w.root.OpenRoot(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	w.root = folder
	return fill()
}

func (w *writer) jarAndMatches(base string, content *io.SectionReader, pattern string) error {
	matcher, err := regexp.Compile("^(?:" + cmp.Or(pattern, ".*") + ")$")
	if err != nil {
		return fmt.Errorf("its pattern is not a regular expression that Rung can read: %w", err)
	}
	if err := w.zip(content, matcher.MatchString); err != nil {
		return err
	}
	return w.file(base, content)
}

// zip makes no links, as Java does not: a link's entry becomes a file.
func (w *writer) zip(content *io.SectionReader, wanted func(name string) bool) error {
	archive, err := zip.NewReader(content, content.Size())
	if err != nil {
		return err
	}
	for _, entry := range archive.File {
		if !wanted(entry.Name) {
			continue
		}
		if err := w.zipEntry(entry); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) zipEntry(entry *zip.File) error {
	if strings.HasSuffix(entry.Name, "/") {
		return w.folder(entry.Name)
	}
	data, err := entry.Open()
	if err != nil {
		return err
	}
	defer data.Close()
	return w.file(entry.Name, data)
}

func (w *writer) gzippedTar(content io.Reader) error {
	stream, err := gzip.NewReader(content)
	if err != nil {
		return err
	}
	if err := w.tar(stream); err != nil {
		return err
	}
	return w.copy(io.Discard, stream) // The checksum is at the very end.
}

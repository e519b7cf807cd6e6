package resources

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/hdfs"
	"github.com/rung/rung/yarn/unpack"
)

// A source is a resource that has been found on this host.
type source struct {
	resource *hadooppb.LocalResource
	// link is its name in the master's work directory.
	link     string
	path     string
	folder   bool
	size     int64
	modified time.Time
}

// findSources checks every resource before any is sent, and returns each once. Those on HDFS are copied to this host.
func (s *Sender) findSources(ctx context.Context, named []*hadooppb.StringLocalResourceMap, remote *hdfs.Fetcher) (sources []source, err error) {
	seen := map[string]bool{}
	for _, entry := range named {
		key := app.ResourceKey(entry.GetValue())
		if seen[key] {
			continue
		}
		seen[key] = true
		from := source{resource: entry.GetValue(), link: entry.GetKey(), path: entry.GetValue().GetResource().GetFile()}
		onHDFS, err := remote.Holds(from.resource.GetResource())
		if onHDFS {
			from.path, err = remote.Fetch(ctx, from.resource, s.scratch.Name(), unpack.JobFile)
		}
		if err != nil {
			return nil, from.errorf("cannot be fetched: %w", err)
		}
		if err := from.find(); err != nil {
			return nil, err
		}
		sources = append(sources, from)
	}
	return sources, nil
}

func (s *source) find() error {
	if !path.IsAbs(s.path) {
		return s.errorf("has a relative path; name it from the root")
	}
	info, err := os.Stat(s.path)
	if err != nil {
		return s.unreadable(err)
	}
	s.folder, s.size, s.modified = info.IsDir(), info.Size(), info.ModTime()
	if !s.folder && !info.Mode().IsRegular() {
		return s.errorf("is not a file or a folder; name one")
	}
	// Java 8 gives a file's time in whole seconds.
	if s.resource.GetTimestamp()/1000 != s.modified.Unix() {
		return s.changed()
	}
	return nil
}

func (s source) read(use func(content *io.SectionReader) error) error {
	file, err := os.OpenFile(s.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return s.unreadable(err)
	}
	defer file.Close()
	if err := use(io.NewSectionReader(file, 0, s.size)); err != nil {
		return err
	}
	return s.checkUnchanged()
}

func (s source) checkUnchanged() error {
	if info, err := os.Stat(s.path); err != nil || info.Size() != s.size || !info.ModTime().Equal(s.modified) {
		return s.changed()
	}
	return nil
}

func (s source) base() string { return path.Base(s.path) }

// stableBase names what a large resource unpacks to. The name of a zip is left out, since Spark's is random.
func (s source) stableBase() string {
	if s.isZip() {
		return "archive"
	}
	return s.base()
}

func (s source) isZip() bool {
	return s.resource.GetType() == hadooppb.LocalResourceType_ARCHIVE && strings.EqualFold(path.Ext(s.path), ".zip")
}

func (s source) changed() error {
	return s.errorf("has changed since the application named it; submit again when nothing writes to it")
}

func (s source) unreadable(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return s.errorf("does not exist on the host that submits it; check the path")
	case errors.Is(err, fs.ErrPermission):
		return s.errorf("cannot be read with your rights; check its mode and those of the folders above it")
	default:
		return s.errorf("cannot be read: %w", errors.Unwrap(err))
	}
}

func (s source) errorf(format string, args ...any) error {
	return fmt.Errorf("the resource %.300q %w", app.URL(s.resource.GetResource()), fmt.Errorf(format, args...))
}

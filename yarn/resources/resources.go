// Package resources turns an application's resources into its job's files. It reads them with the rights of this
// process, which are the submitter's, or from HDFS in the submitter's name.
//
// Archives are unpacked here and not on the nodes, and are then packed so that the same content gives the same bytes.
// A large resource is a job file of its own, which the RM and the nodes cache. All the others share one.
package resources

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/hdfs"
	"github.com/rung/rung/yarn/unpack"
)

const (
	// A resource of at least this many bytes is large.
	large = 256 << 10
	// mostLarge leaves room for the job's other files.
	mostLarge  = jobspec.MaxFiles - 8
	sharedFile = ".yarn-files"
)

var (
	// modified is the time of everything that is unpacked.
	modified     = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	bundleLimits = bundle.Limits{Bytes: jobspec.MaxUploadBytes}
)

// A Sender adds files to one submission. Close it once that has been submitted.
type Sender struct {
	client     *client.Client
	submission *client.Submission
	scratch    *os.Root
}

// NewSender makes a temporary folder, in which archives are unpacked.
func NewSender(c *client.Client, submission *client.Submission) (*Sender, error) {
	dir, err := os.MkdirTemp("", "rung-yarn-")
	if err != nil {
		return nil, fmt.Errorf("there is no place to unpack the application's files: %w; set TMPDIR", err)
	}
	scratch, err := os.OpenRoot(dir)
	return &Sender{client: c, submission: submission, scratch: scratch}, err
}

// Close removes the temporary folder.
func (s *Sender) Close() error {
	defer s.scratch.Close()
	return os.RemoveAll(s.scratch.Name())
}

// AddResources sends what a master's launch names, and returns the table for app.Manifest.Resources.
func (s *Sender) AddResources(ctx context.Context, named []*hadooppb.StringLocalResourceMap, remote *hdfs.Fetcher) (map[string]string, error) {
	sources, err := s.findSources(ctx, named, remote)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(sources, func(a, b source) int { return cmp.Compare(b.size, a.size) })
	table, shared := map[string]string{}, false
	for i, from := range sources {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		var at string
		switch {
		case from.folder:
			at, err = s.addFolder(from, i)
		case from.size >= large && i < mostLarge && !from.isSparkConf():
			at, err = s.addLarge(ctx, from)
		default:
			at, shared = path.Join(sharedFile, strconv.Itoa(i), from.base()), true
			err = from.read(func(content *io.SectionReader) error { return s.unpack(from, content, at) })
		}
		if err == nil && from.isSparkConf() {
			err = s.adaptSparkConf(from, at, table)
		}
		if err != nil {
			return nil, err
		}
		table[app.ResourceKey(from.resource)] = at
	}
	if shared {
		_, err = s.addScratch(sharedFile)
	}
	return table, err
}

// AddData sends a file that the caller has made.
func (s *Sender) AddData(name string, data []byte) error {
	if err := s.scratch.WriteFile(name, data, 0o600); err != nil {
		return err
	}
	_, err := s.addScratch(name)
	return err
}

// AddDataFolder sends a folder of files that the caller has made.
func (s *Sender) AddDataFolder(name string, files map[string][]byte) error {
	if err := s.scratch.Mkdir(name, 0o700); err != nil {
		return err
	}
	for base, data := range files {
		if err := s.scratch.WriteFile(filepath.Join(name, base), data, 0o700); err != nil {
			return err
		}
	}
	_, err := s.addScratch(name)
	return err
}

func (s *Sender) addScratch(name string) (hash string, err error) {
	return s.submission.AddBundle(name, func(w io.Writer) error {
		return bundle.PackVerbatim(w, s.scratch, name, modified, bundleLimits)
	})
}

func (s *Sender) unpack(from source, content *io.SectionReader, at string) error {
	return unpack.Resource(s.scratch, at, from.resource, content, unpack.JobFile)
}

// addFolder sends a folder as `rung submit --file` does.
func (s *Sender) addFolder(from source, number int) (at string, err error) {
	shipment, folder := &bundle.Shipment{}, bundle.Source{Path: from.path, Name: fmt.Sprint(".yarn-folder-", number)}
	if err := shipment.Add(folder); err != nil {
		return "", err
	}
	_, err = s.submission.AddBundle(folder.Name, func(w io.Writer) error {
		_, err := shipment.Pack(w, folder, bundleLimits)
		return err
	})
	return folder.Name, err
}

// addLarge unpacks a resource only if the RM lacks it. The job file is named after the content.
func (s *Sender) addLarge(ctx context.Context, from source) (at string, err error) {
	err = from.read(func(content *io.SectionReader) error {
		key, err := fingerprint(from, content)
		if err != nil {
			return err
		}
		name := ".yarn-" + key[:32]
		at = path.Join(name, from.stableBase())
		spec := s.submission.Spec
		if slices.ContainsFunc(spec.Files, func(file *api.File) bool { return file.Name == name }) {
			return nil
		}
		if hash := recall(key); hash != "" {
			missing, err := s.client.MissingFiles(ctx, &api.Hashes{Hashes: []string{hash}})
			if err != nil {
				return err
			}
			if len(missing.Hashes) == 0 {
				spec.Files = append(spec.Files, &api.File{Name: name, Hash: hash})
				return nil
			}
		}
		if err := s.unpack(from, content, at); err != nil {
			return err
		}
		hash, err := s.addScratch(name)
		// A file that was written to meanwhile may not be what its fingerprint stands for.
		if err = cmp.Or(err, from.checkUnchanged()); err == nil {
			remember(key, hash)
		}
		return err
	})
	return at, err
}

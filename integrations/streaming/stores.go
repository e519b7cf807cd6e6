package streaming

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/hdfs"
)

// A store holds inputs. It is this host's files, or an HDFS.
type store interface {
	Stat(path string) (fs.FileInfo, error)
	Glob(pattern string) ([]string, error)
	names(dir string) ([]string, error)
	// describe fails if the user cannot read the file.
	describe(path string, info fs.FileInfo) (input, error)
}

type thisHost struct{}

func (thisHost) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

func (thisHost) Glob(pattern string) ([]string, error) {
	matches, _ := filepath.Glob(pattern) // A malformed one matches nothing.
	return matches, nil
}

func (thisHost) names(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (thisHost) describe(path string, info fs.FileInfo) (input, error) {
	file, err := os.Open(path)
	if err != nil {
		return input{}, err
	}
	defer file.Close()
	if err := checkEncoding(path, file); err != nil {
		return input{}, err
	}
	path, err = filepath.Abs(path)
	return input{path: path, size: info.Size()}, err
}

func checkEncoding(name string, file io.ReaderAt) error {
	var start [2]byte
	_, _ = file.ReadAt(start[:], 0)
	if start == [2]byte{0xff, 0xfe} || start == [2]byte{0xfe, 0xff} {
		return fmt.Errorf("the input %q is in UTF-16; save it as UTF-8", name)
	}
	return nil
}

// A remote is an HDFS, as the submitter reaches it.
type remote struct {
	*hdfs.FS
	authority string
}

func (r remote) url(name string) string { return "hdfs://" + r.authority + path.Clean(name) }

func (r remote) names(dir string) (names []string, err error) {
	entries, err := r.List(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// describe asks only the NameNode, since a connection to a DataNode for each file would be slow.
func (r remote) describe(name string, info fs.FileInfo) (input, error) {
	if err := hdfs.CheckReplicated(name, info); err != nil {
		return input{}, err
	}
	blocks, err := r.Blocks(name, info.Size())
	return input{path: r.url(name), size: info.Size(), id: hdfs.ID(info), blockSize: hdfs.BlockSize(info), blocks: blocks}, err
}

// Hadoop is what a job needs in order to use HDFS.
type Hadoop struct {
	// ConfDir is the folder of the user's configuration, or "".
	ConfDir string
	// User is the submitter's name in Rung.
	User  string
	Nodes []*api.Node
}

// remotes are the file systems that a job names.
type remotes struct {
	config *hdfs.Fetcher
	open   map[string]remote
	// nodes has the nodes' names by their addresses and by their short names.
	nodes map[string]string
}

// NamesHDFS reports whether the job, or a file that is to be sent with it, needs UseHDFS.
func (j *Job) NamesHDFS(files []string) bool {
	return slices.ContainsFunc(slices.Concat(j.Inputs, files, []string{j.Output}), func(text string) bool {
		return strings.Contains(strings.ToLower(text), "hdfs:")
	})
}

// UseHDFS lets the job's paths be hdfs: URLs. It follows Define, and Close ends its connections.
func (j *Job) UseHDFS(h Hadoop) error {
	config, err := hdfs.NewFetcher(h.ConfDir, h.User)
	if err != nil {
		return err
	}
	j.remotes = remotes{config: config, open: map[string]remote{}, nodes: map[string]string{}}
	for _, node := range h.Nodes {
		j.remotes.nodes[shortName(node.Name)], j.remotes.nodes[shortName(node.Address)] = node.Name, node.Name
	}
	return config.Define(j.properties)
}

// Close ends the connections to HDFS.
func (j *Job) Close() {
	for _, r := range j.remotes.open {
		r.Close()
	}
}

// shortName makes n1 of N1.example.com, and leaves an address as it is.
func shortName(host string) string {
	if _, err := netip.ParseAddr(host); err != nil {
		host, _, _ = strings.Cut(strings.ToLower(host), ".")
	}
	return host
}

func isURL(text string) bool { return strings.Contains(text, ":/") }

// locate returns the HDFS of a URL, and the path in it.
func (rs remotes) locate(url string) (remote, string, error) {
	authority, name, ok := hdfs.SplitURL(url)
	if !ok || rs.config == nil {
		return remote{}, "", fmt.Errorf("%.200q is a URL, and only those of the form hdfs:///PATH are read; give a path on this host or on a shared file system", url)
	}
	service, authority, err := rs.config.Service(authority)
	if err != nil {
		return remote{}, "", fmt.Errorf("cannot use %.200q: %w", url, err)
	}
	if _, known := rs.open[authority]; !known {
		rs.open[authority] = remote{&hdfs.FS{Service: service, Impatient: true}, authority}
	}
	return rs.open[authority], name, nil
}

// services tells tasks how to reach each authority.
func (rs remotes) services() map[string]hdfs.Service {
	services := map[string]hdfs.Service{}
	for authority, r := range rs.open {
		services[authority] = r.Service
	}
	return services
}

// nodesAt returns the nodes that have the block in which a byte of an input lies.
func (rs remotes) nodesAt(in input, offset int64) (nodes []string) {
	after := sort.Search(len(in.blocks), func(i int) bool { return in.blocks[i].Offset > offset })
	if after == 0 {
		return nil
	}
	for _, host := range in.blocks[after-1].Hosts {
		if node := cmp.Or(rs.nodes[host.Address], rs.nodes[shortName(host.Name)]); node != "" {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// download copies a file into a new folder in scratch, and returns the copy's path.
func (rs remotes) download(url, scratch string) (string, error) {
	r, name, err := rs.locate(url)
	if err != nil {
		return "", err
	}
	from, err := r.Open(name)
	if err != nil {
		return "", fmt.Errorf("cannot send %.200q: %w", url, err)
	}
	defer from.Close()
	info, _ := from.Stat() // It is known.
	dir, err := os.MkdirTemp(scratch, "")
	if err != nil {
		return "", err
	}
	to, err := os.OpenFile(filepath.Join(dir, path.Base(name)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(to, io.NewSectionReader(from, 0, info.Size()))
	return to.Name(), errors.Join(err, to.Close())
}

package hdfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/colinmarc/hdfs/v2"

	"github.com/rung/rung/internal/lazy"
	"github.com/rung/rung/yarn/conf"
	"github.com/rung/rung/yarn/hadooppb"
)

// A Service is all that a client needs to know of one HDFS. It can be sent to a host that has no configuration.
type Service struct {
	NameNodes []string `json:"name_nodes"`
	User      string   `json:"user"`
	// ByName has DataNodes dialled by their names, and not by their addresses.
	ByName bool `json:"by_name,omitempty"`
	// These are for new files. Where one of the first two is 0, the NameNode's default holds.
	Replication int         `json:"replication,omitempty"`
	BlockSize   int64       `json:"block_size,omitempty"`
	Umask       fs.FileMode `json:"umask"`
}

// A URL is not parsed as one of the web, since ?, # and % are ordinary in a path or a glob.
var urlParts = lazy.Regexp(`(?s)^(?i:hdfs):(?://([^/]*))?(/.*)?$`)

// SplitURL takes hdfs://AUTHORITY/PATH apart. The authority is empty for the default file system.
func SplitURL(text string) (authority, path string, ok bool) {
	parts := urlParts().FindStringSubmatch(text)
	if parts == nil {
		return "", "", false
	}
	return parts[1], cmp.Or(parts[2], "/"), true
}

// Define lays settings over the configuration, as -D does.
func (f *Fetcher) Define(settings map[string]string) (err error) {
	for name, value := range settings {
		f.settings = f.settings.With(conf.Properties{{Name: name, Value: value}})
	}
	if f.defaultFS, err = url.Parse(cmp.Or(f.settings.Expand("fs.defaultFS"), f.settings.Expand("fs.default.name"))); err != nil {
		return fmt.Errorf("fs.defaultFS in Hadoop's configuration is not a URL: %w", err)
	}
	return nil
}

// Service returns the HDFS of a URL's authority, and that authority in full.
func (f *Fetcher) Service(authority string) (Service, string, error) {
	if strings.EqualFold(f.settings.Expand("hadoop.security.authentication"), "kerberos") {
		return Service{}, "", errors.New("the configuration of Hadoop asks for Kerberos, which Rung does not speak; copy the files with `hadoop fs`")
	}
	if authority == "" && strings.EqualFold(f.defaultFS.Scheme, "hdfs") {
		authority = f.defaultFS.Host
	}
	parsed, err := url.Parse("hdfs://" + authority)
	if err != nil {
		return Service{}, "", fmt.Errorf("%.100q is neither HOST:PORT nor a name service", authority)
	}
	port, _ := strconv.ParseInt(parsed.Port(), 10, 32) // It may be left out.
	servers, err := f.nameNodes(&hadooppb.URL{Host: new(parsed.Hostname()), Port: new(int32(port))})
	if err != nil {
		return Service{}, "", err
	}
	service := f.access(servers)
	return service, authority, f.readFileSettings(&service)
}

func (f *Fetcher) access(nameNodes []string) Service {
	return Service{NameNodes: nameNodes, User: f.user, ByName: strings.EqualFold(f.settings.Expand("dfs.client.use.datanode.hostname"), "true")}
}

func (f *Fetcher) readFileSettings(s *Service) (failure error) {
	number := func(name, text string, base, bits int) uint64 {
		n, err := strconv.ParseUint(text, base, bits)
		if err != nil {
			failure = fmt.Errorf("%s cannot be %.60q; give it a number", name, f.settings.Expand(name))
		}
		return n
	}
	const replication, blockSize, umask = "dfs.replication", "dfs.blocksize", "fs.permissions.umask-mode"
	s.Replication = int(number(replication, cmp.Or(f.settings.Expand(replication), "0"), 10, 15))
	s.Umask = fs.FileMode(number(umask, cmp.Or(f.settings.Expand(umask), "022"), 8, 9))
	size, shift := strings.ToLower(cmp.Or(f.settings.Expand(blockSize), f.settings.Expand("dfs.block.size"), "0")), 0
	if unit := strings.IndexByte("kmg", size[len(size)-1]); unit >= 0 {
		size, shift = size[:len(size)-1], 10*(unit+1)
	}
	s.BlockSize = int64(number(blockSize, size, 10, 63-shift)) << shift
	return failure
}

// connect returns a client whose new blocks go to none of the avoided DataNodes.
func (s Service) connect(avoided ...*hadooppb.DatanodeInfo) (*hdfs.Client, error) {
	dial := (&net.Dialer{Timeout: patience}).DialContext
	client, err := hdfs.NewClient(hdfs.ClientOptions{
		Addresses: s.NameNodes, User: s.User, UseDatanodeHostname: s.ByName,
		NamenodeDialFunc: avoiding(dial, avoided), DatanodeDialFunc: dial, NamenodeReadTimeout: patience, NamenodeWriteTimeout: patience,
	})
	if err != nil {
		return nil, fmt.Errorf("HDFS does not answer at %s: %w; check the address, and that its NameNode runs", strings.Join(s.NameNodes, ", "), err)
	}
	return client, nil
}

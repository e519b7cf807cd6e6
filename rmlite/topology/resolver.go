package topology

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Resolver finds hosts' racks. It is safe for many goroutines.
type Resolver struct {
	sources      atomic.Pointer[sources]
	reconfigured atomic.Bool
	mu           sync.Mutex // for replacing sources
}

// sources is replaced whole, so that a lookup takes no lock.
type sources struct {
	config  Config
	table   *Table
	file    os.FileInfo // of the table, from before it was last read
	problem error       // why the file is not the table in force
	script  *script
}

// New returns a resolver, or why the table or the script is of no use.
func New(config Config) (*Resolver, error) {
	r := &Resolver{}
	if err := r.Configure(config); err != nil {
		return nil, err
	}
	r.reconfigured.Store(false)
	return r, nil
}

// Configure reads the table again and forgets the script's answers, and Run then reports a change.
// After an error the old settings stay in force.
func (r *Resolver) Configure(config Config) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	defaults := DefaultConfig()
	config.ScriptHosts = cmp.Or(config.ScriptHosts, defaults.ScriptHosts)
	config.ScriptTime = cmp.Or(config.ScriptTime, defaults.ScriptTime)
	config.CheckEvery = cmp.Or(config.CheckEvery, defaults.CheckEvery)
	file := stat(config.Table)
	table, err := config.load()
	if err != nil {
		return err
	}
	r.sources.Store(&sources{config: config, table: table, file: file, script: newScript(config)})
	r.reconfigured.Store(true)
	return nil
}

// Resolve returns the rack of each host. It waits only for the script, and if that fails or ctx ends it
// gives DefaultRack; Run reports a change when the true answer is in.
func (r *Resolver) Resolve(ctx context.Context, hosts []string) []string {
	s := r.sources.Load()
	racks := make([]string, len(hosts))
	var unlisted []string
	var places []int
	for i, host := range hosts {
		host = canonical(host)
		racks[i] = s.table.find(host)
		if racks[i] == "" {
			unlisted, places = append(unlisted, host), append(places, i)
		}
	}
	for i, rack := range s.script.ask(ctx, unlisted) {
		racks[places[i]] = rack
	}
	return racks
}

// Rack is Resolve for a node, which may be listed under its name or its address. The address may have a port.
func (r *Resolver) Rack(ctx context.Context, name, address string) string {
	s := r.sources.Load()
	names := []string{canonical(name), canonical(address)}
	if rack := s.table.find(names...); rack != "" {
		return rack
	}
	// Hadoop gives a script only addresses, so that answer counts unless the script says that it knows none.
	racks := s.script.ask(ctx, names)
	ofName, ofAddress := racks[0], racks[1]
	if isDefault(ofAddress) && !isDefault(ofName) {
		return ofName
	}
	return ofAddress
}

// Listed returns the rack of each host in the table, or of the first that fit in so many bytes of a message.
func (r *Resolver) Listed(bytes int) map[string]string {
	const bytesPerEntry = 10
	table, racks := r.sources.Load().table, map[string]string{}
	if table == nil {
		return racks
	}
	for _, host := range slices.Sorted(maps.Keys(table.hosts)) {
		rack := table.hosts[host].rack
		bytes -= len(host) + len(rack) + bytesPerEntry
		if bytes < 0 {
			break
		}
		racks[host] = rack
	}
	return racks
}

// isDefault knows the racks that scripts give to strangers: /default-rack, /default/rack, /dc1/default and the like.
func isDefault(rack string) bool { return strings.Contains(strings.ToLower(rack), "default") }

// Problem returns why the table file is not in force or the script's last call failed, or nil.
func (r *Resolver) Problem() error {
	s := r.sources.Load()
	if s.problem != nil {
		return s.problem
	}
	return s.script.problem()
}

// Run follows changes to the table file until ctx ends. It calls onChange, from its own goroutine,
// whenever an earlier answer may be out of date.
func (r *Resolver) Run(ctx context.Context, onChange func()) {
	var seen os.FileInfo
	for {
		s := r.sources.Load()
		select {
		case <-ctx.Done():
			return
		case <-time.After(s.config.CheckEvery):
		}
		// A file is read only once it has stood still between two looks: it may be half written.
		file := stat(s.config.Table)
		reloaded := same(file, seen) && !same(file, s.file) && r.reload(s, file)
		seen = file
		if caughtUp := s.script.catchUp(ctx); r.reconfigured.Swap(false) || reloaded || caughtUp {
			onChange()
		}
	}
}

func (r *Resolver) reload(old *sources, file os.FileInfo) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sources.Load() != old {
		return false
	}
	next := *old
	table, err := LoadTable(old.config.Table)
	next.file, next.problem = file, err
	if err != nil {
		slog.Error("the rack table was refused, and the old one stays in force", "error", err)
	} else {
		next.table = table
		slog.Info("read the rack table again", "file", old.config.Table, "hosts", table.Len())
	}
	r.sources.Store(&next)
	return err == nil
}

// stat returns nil for a file that is not there; reading it then gives the reason.
func stat(path string) os.FileInfo {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	return info
}

func same(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size() && a.Mode() == b.Mode()
}

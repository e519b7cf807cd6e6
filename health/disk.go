package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	diskstat "github.com/shirou/gopsutil/v3/disk"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/health/janitor"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/resource"
)

// disk is a directory whose file system is watched.
type disk struct {
	name, dir string
	// system is the root disk, which the daemon does not write to.
	system  bool
	free    func(ctx context.Context, want, need janitor.Space)
	freeing sync.Mutex
	all     []*disk
	latest  atomic.Pointer[diskUsage]
	// synced is when a write last reached the device. Only the write probe touches it.
	synced time.Time

	// These are for a disk that tasks write to.
	optional  bool
	ready     func() (Traits, error)
	traits    atomic.Pointer[Traits]
	tellOwner chan struct{}
}

func (d *disk) code(what string) string { return "disk." + d.name + "." + what }

// label tells the checks of an optional disk from those of the others with its name.
func (d *disk) label() string {
	if d == nil || !d.optional {
		return ""
	}
	return d.dir
}

type diskUsage struct {
	device        uint64
	top           string
	space, inodes supply
}

func disksOf(options Options, tellOwner chan struct{}) []*disk {
	var disks []*disk
	if options.Daemon == Agent {
		disks = append(disks, &disk{name: "root", dir: "/", system: true})
	}
	for _, given := range options.Disks {
		d := &disk{name: given.Name, dir: given.Dir, optional: given.Optional, ready: given.Ready, tellOwner: tellOwner}
		if given.Free != nil {
			d.free = func(ctx context.Context, want, _ janitor.Space) {
				if want.Bytes > 0 {
					given.Free(ctx, want.Bytes)
				}
			}
		}
		disks = append(disks, d)
	}
	if options.Janitor != nil {
		disks = append(disks, &disk{name: "logs", dir: options.Janitor.Dir(), free: options.Janitor.Free})
	}
	for _, d := range disks {
		d.all = disks
	}
	return disks
}

func (d *disk) checks(config Config) []check {
	limits := config.Disk
	checks := []check{
		d.supplyCheck("space", func(u diskUsage, failing bool) (reading, janitor.Space, janitor.Space) {
			want, need := limits.spaceBand(u.space.total).shortfall(u.space.free, failing)
			return limits.judgeSpace(u.top, u.space, failing),
				janitor.Space{Bytes: resource.Bytes(min(want, u.space.total))}, janitor.Space{Bytes: resource.Bytes(min(need, u.space.total))}
		}),
		d.supplyCheck("inodes", func(u diskUsage, failing bool) (reading, janitor.Space, janitor.Space) {
			want, need := limits.inodeBand(u.inodes.total).shortfall(u.inodes.free, failing)
			return limits.judgeInodes(u.top, u.inodes, failing),
				janitor.Space{Inodes: min(want, u.inodes.total)}, janitor.Space{Inodes: min(need, u.inodes.total)}
		}),
	}
	if d.system {
		return checks
	}
	// A sound disk that is busy can take many seconds over an fsync.
	const writePatience = 6
	return append(checks, check{
		code: d.code("write"), disk: d, subject: "a write to " + d.dir, hungAdvice: hungDiskAdvice,
		deadline: writePatience * config.Timeout, probe: d.probeWrite,
	})
}

// diskJudge gives the reading of a disk, what is worth freeing on it, and what must be freed.
type diskJudge func(usage diskUsage, failing bool) (r reading, want, need janitor.Space)

// supplyCheck frees what it can on the same file system before it gives its reading. It tries more than
// once, because tasks go on writing meanwhile.
func (d *disk) supplyCheck(what string, judge diskJudge) check {
	const mostTries = 3
	probe := func(ctx context.Context, failing bool) reading {
		ctx, cancel := context.WithTimeout(ctx, pruneTime)
		defer cancel()
		for try := 0; ; try++ {
			usage, err := d.measure()
			if err != nil {
				return passed("unknown", "").fail(fmt.Sprintf("cannot look at %s: %v", d.dir, err),
					"See that the directory exists and that its disk is mounted.")
			}
			if d.system && isReadOnly(d.dir) { // An immutable system's image is always full.
				return passed("read-only", "")
			}
			r, want, _ := judge(usage, failing)
			if !want.Wanted() || try == mostTries || (try > 0 && r.state != report.Failing) {
				return r
			}
			for _, other := range d.all {
				other.relieve(ctx, usage.device, judge, failing)
			}
		}
	}
	return check{code: d.code(what), disk: d, subject: "the disk under " + d.dir, hungAdvice: hungDiskAdvice, probe: probe}
}

// relieve frees what d can, if it is on that device. It measures again under the lock,
// or each check of a shared disk would free the whole shortfall.
func (d *disk) relieve(ctx context.Context, device uint64, judge diskJudge, failing bool) {
	if last := d.latest.Load(); d.free == nil || last == nil || last.device != device {
		return
	}
	d.freeing.Lock()
	defer d.freeing.Unlock()
	if usage, err := d.measure(); err == nil {
		_, want, need := judge(usage, failing)
		d.free(ctx, want, need)
	}
}

func (d *disk) measure() (diskUsage, error) {
	if err := d.prepare(); err != nil {
		return diskUsage{}, err
	}
	usage, err := statDisk(d.dir)
	if err != nil {
		return usage, err
	}
	if last := d.latest.Load(); last != nil && last.device == usage.device {
		usage.top = last.top
	} else {
		usage.top = topOf(d.dir, usage.device)
	}
	d.latest.Store(&usage)
	return usage, nil
}

func statDisk(path string) (diskUsage, error) {
	stats, err := diskstat.Usage(path)
	if err != nil {
		return diskUsage{}, err
	}
	device, err := deviceOf(path)
	inodes := supply{max(int64(stats.InodesTotal), 0), max(int64(stats.InodesFree), 0)}
	return diskUsage{device: device, space: spaceOf(stats), inodes: inodes}, err
}

func isReadOnly(path string) bool {
	var stats unix.Statfs_t
	return unix.Statfs(path, &stats) == nil && stats.Flags&unix.ST_RDONLY != 0
}

func deviceOf(path string) (uint64, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return stat.Dev, err
}

// topOf returns the highest directory above dir that is on the same device.
func topOf(dir string, device uint64) string {
	for parent := filepath.Dir(dir); parent != dir; dir, parent = parent, filepath.Dir(parent) {
		if above, err := deviceOf(parent); err != nil || above != device {
			break
		}
	}
	return dir
}

// probeWrite writes a block each time. It waits for the device only now and then, because
// an fsync makes the file system commit every task's writes as well.
func (d *disk) probeWrite(_ context.Context, failing bool) reading {
	const syncEvery = 30 * time.Second
	flush := failing || time.Since(d.synced) >= syncEvery
	err := d.prepare()
	if err == nil {
		err = writeBlock(d.dir, flush)
	}
	if err == nil {
		if flush {
			d.synced = time.Now()
		}
		return passed("takes writes", "a write fails")
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	advice := "Look for a failing disk (dmesg), and see that the directory exists and is mounted for writing."
	if IsFull(err) {
		advice = "Free space on its disk."
	}
	return passed(err.Error(), "a write fails").fail(fmt.Sprintf("cannot write to %s: %v", d.dir, err), advice)
}

// IsFull reports whether a write failed for lack of space.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// TryWrite gives the error with which a disk refuses a write now. It may hang.
func TryWrite(dir string) error {
	err := writeBlock(dir, false)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return cause.Err
	}
	return err
}

var block [4 * resource.KiB]byte

// writeBlock uses a file with no name where it can, so that it never adds to the directory's entries.
func writeBlock(dir string, flush bool) error {
	file, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) {
		if file, err = os.CreateTemp(dir, ".probe"); err == nil {
			defer os.Remove(file.Name())
		}
	}
	if err != nil {
		return err
	}
	if _, err = file.Write(block[:]); err == nil && flush {
		err = file.Sync()
	}
	return cmp.Or(err, file.Close())
}

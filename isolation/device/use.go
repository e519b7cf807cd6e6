package device

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rung/rung/internal/child"
	"github.com/rung/rung/internal/resource"
)

// Use is how busy a GPU is, from 0 to 1, and how much of its memory is taken.
type Use struct {
	Busy   float64
	Memory resource.Bytes
}

const (
	// A report of nvidia-smi serves for reportLasts, so that many viewers cost no more than one.
	reportLasts   = time.Second
	reportTimeout = 10 * time.Second
)

// Meter reads the use of GPUs: AMD's from sysfs, and NVIDIA's from nvidia-smi. Its zero value is ready.
type Meter struct {
	mu     sync.Mutex
	latest *nvidiaReport
}

// nvidiaReport has each GPU's use under its index, its UUID and its place on the bus.
type nvidiaReport struct {
	// The rest is set before done is closed.
	done chan struct{}
	at   time.Time
	uses map[string]Use
}

// Read returns a GPU's use, if its driver tells before ctx ends.
func (m *Meter) Read(ctx context.Context, d *Device) (Use, bool) {
	kind, key, _ := strings.Cut(d.Name, "=")
	for _, listed := range d.edits.DeviceNodes {
		node, err := findNode(listed)
		if err != nil {
			continue
		}
		if use, ok := readSysfs(inSysfs(node) + "/device"); ok {
			return use, true
		}
		// The index in a name is that of the day on which the file was written. A name with a colon is of a part of a GPU.
		if dir := nvidiaInSysfs("/", node.Major, node.Minor); dir != os.DevNull && !strings.Contains(key, ":") && !strings.HasPrefix(key, "MIG-") {
			key = busKey(filepath.Base(dir))
		}
	}
	if !strings.HasPrefix(kind, "nvidia.com/") {
		return Use{}, false
	}
	report := m.report()
	select {
	case <-report.done:
		use, ok := report.uses[key]
		return use, ok
	case <-ctx.Done():
		return Use{}, false
	}
}

func readSysfs(dir string) (Use, bool) {
	percent, _ := os.ReadFile(dir + "/gpu_busy_percent") // Only amdgpu has these.
	memory, _ := os.ReadFile(dir + "/mem_info_vram_used")
	return parseUse(string(percent), string(memory), 1)
}

// parseUse fails for what is not a number, such as "[N/A]".
func parseUse(percent, memory string, unit resource.Bytes) (Use, bool) {
	busy, badPercent := strconv.ParseUint(strings.TrimSpace(percent), 10, 8)
	taken, badMemory := strconv.ParseInt(strings.TrimSpace(memory), 10, 64)
	return Use{Busy: float64(busy) / 100, Memory: resource.Bytes(taken) * unit}, badPercent == nil && badMemory == nil
}

// report returns a recent report, or one that is being made. A driver that hangs so holds one process at most.
func (m *Meter) report() *nvidiaReport {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest == nil || m.latest.isOld() {
		m.latest = &nvidiaReport{done: make(chan struct{})}
		go m.latest.make()
	}
	return m.latest
}

func (r *nvidiaReport) isOld() bool {
	select {
	case <-r.done:
		return time.Since(r.at) > reportLasts
	default:
		return false
	}
}

func (r *nvidiaReport) make() {
	defer close(r.done)
	ctx, cancel := context.WithTimeout(context.Background(), reportTimeout)
	defer cancel()
	var output bytes.Buffer
	cmd := child.Command(ctx, []string{"nvidia-smi", "--query-gpu=index,uuid,pci.bus_id,utilization.gpu,memory.used", "--format=csv,noheader,nounits"})
	cmd.Stdout = &output
	_ = child.Run(cmd) // It fails if one GPU does, and may still have told of the others.
	r.at, r.uses = time.Now(), parseNVIDIA(output.String())
}

func parseNVIDIA(output string) map[string]Use {
	uses := map[string]Use{}
	for line := range strings.Lines(output) {
		fields := strings.Split(line, ", ")
		if len(fields) != 5 {
			continue
		}
		if use, ok := parseUse(fields[3], fields[4], resource.MiB); ok {
			uses[fields[0]], uses[fields[1]], uses[busKey(fields[2])] = use, use, use
		}
	}
	return uses
}

// busKey makes one of the kernel's 0000:3b:00.0 and nvidia-smi's 00000000:3B:00.0.
func busKey(address string) string { return strings.ToLower(strings.TrimLeft(address, "0")) }

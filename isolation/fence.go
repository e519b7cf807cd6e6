package isolation

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/device"
)

// Fence keeps an attempt to its own devices and cores. The zero Fence costs a launch nothing.
type Fence struct {
	// Devices are shown in the sandbox. Barred are the host's others, which no mount lets the attempt open.
	Devices, Barred []*device.Device
	// Cores are the attempt's own. With SharesCores it runs on those that are nobody's own, and with neither on any.
	// Both count only if Config.Cores is set.
	Cores       []int
	SharesCores bool
}

func (f Fence) hasDevices() bool { return len(f.Devices)+len(f.Barred) > 0 }

// fences holds the attempts whose cores bear on each other's.
type fences struct {
	mu     sync.Mutex
	pinned []*pinned
	// legacy is set once cgroup v1 has been used for a fence.
	legacy legacyFences
}

type pinned struct {
	attempt *Attempt
	fence   Fence
	group   fenceGroup
	// cpus is the group's cpuset as it was last written.
	cpus string
}

// fenceGroup is the cgroup that has an attempt's cpuset and its rules for devices.
type fenceGroup interface {
	create(*specs.LinuxResources) error
	update(*specs.LinuxResources) error
}

// fence is called before init hears of the attempt.
func (h *Host) fence(a *Attempt, fence Fence) error {
	if len(h.cfg.Cores) == 0 && len(fence.Barred) == 0 {
		return nil
	}
	h.fences.mu.Lock()
	defer h.fences.mu.Unlock()
	group, err := h.fenceGroupOf(a)
	if err != nil {
		return err
	}
	p := &pinned{attempt: a, fence: fence, group: group}
	resources := &specs.LinuxResources{Devices: deviceRules(fence)}
	if len(h.cfg.Cores) > 0 {
		p.cpus = h.cpusOf(fence)
		resources.CPU = &specs.LinuxCPU{Cpus: p.cpus}
	}
	if err := group.create(resources); err != nil {
		return fmt.Errorf("keep it to its own cores and devices, with the cpuset and devices cgroup controllers: %w", err)
	}
	h.follow(p)
	return nil
}

// Refence says which cores an attempt from before a restart has.
func (h *Host) Refence(a *Attempt, fence Fence) {
	if len(h.cfg.Cores) == 0 || a.ended() {
		return
	}
	h.whileOpen(func() {
		h.fences.mu.Lock()
		defer h.fences.mu.Unlock()
		if group, err := h.fenceGroupOf(a); err == nil {
			h.follow(&pinned{attempt: a, fence: fence, group: group})
		}
	})
}

// follow moves the attempts that share cores, now and when this one ends. The caller holds the lock.
func (h *Host) follow(p *pinned) {
	if len(p.fence.Cores) == 0 && !p.fence.SharesCores {
		return
	}
	h.fences.pinned = append(h.fences.pinned, p)
	h.moveSharers()
	h.tasks.Go(func() {
		select {
		case <-p.attempt.done:
			h.fences.mu.Lock()
			defer h.fences.mu.Unlock()
			h.moveSharers()
		case <-h.closed:
		}
	})
}

func (h *Host) moveSharers() {
	h.fences.pinned = slices.DeleteFunc(h.fences.pinned, func(p *pinned) bool { return p.attempt.ended() })
	cpus := h.cpusOf(Fence{SharesCores: true})
	for _, p := range h.fences.pinned {
		if p.fence.SharesCores && p.cpus != cpus {
			p.cpus = cpus
			// The attempt may be ending, and its group gone.
			if err := p.group.update(&specs.LinuxResources{CPU: &specs.LinuxCPU{Cpus: cpus}}); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENODEV) {
				h.warn("move a task off another's cores", err)
			}
		}
	}
}

// cpusOf lists the cores on which an attempt may run now, as a cpuset takes them.
func (h *Host) cpusOf(fence Fence) string {
	cores := fence.Cores
	if fence.SharesCores {
		cores = slices.DeleteFunc(slices.Clone(h.cfg.Cores), func(core int) bool {
			return slices.ContainsFunc(h.fences.pinned, func(p *pinned) bool { return slices.Contains(p.fence.Cores, core) })
		})
	}
	if len(cores) == 0 {
		cores = h.cfg.Cores
	}
	words := make([]string, len(cores))
	for i, core := range cores {
		words[i] = strconv.Itoa(core)
	}
	return strings.Join(words, ",")
}

// deviceRules deny the barred devices and allow the rest, since an admin may let tasks mount others, such as a network
// card's. A task cannot make a node, but AMD's driver serves every GPU through /dev/kfd and goes by these rules.
func deviceRules(fence Fence) (rules []specs.LinuxDeviceCgroup) {
	for _, node := range device.Beyond(fence.Barred, fence.Devices) {
		kind := "c"
		if node.Block {
			kind = "b"
		}
		rules = append(rules, specs.LinuxDeviceCgroup{Type: kind, Major: new(int64(node.Major)), Minor: new(int64(node.Minor)), Access: "rw"})
	}
	return rules
}

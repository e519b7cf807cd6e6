package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/yamlfile"
	"github.com/rung/rung/isolation"
	"github.com/rung/rung/isolation/device"
)

const (
	devicesCheck = "devices"
	// devicePatience is how long a device may take to answer. A GPU that nothing keeps awake needs seconds.
	devicePatience = 20 * time.Second
	// firstPatience is how long a starting agent waits for its devices, so that it does not join without them.
	firstPatience = 5 * time.Second
)

func (c Config) validateDevices() error {
	if slices.ContainsFunc(c.CDIDirs, func(dir string) bool { return !filepath.IsAbs(dir) }) {
		return &yamlfile.Invalid{Path: "cdi_dirs", Reason: "must be absolute paths"}
	}
	names, kinds := c.Resources.Map(), map[string]bool{}
	if names == nil {
		names = map[string]int64{}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Devices)) {
		path, kind := "devices."+name, c.Devices[name]
		if err := cmp.Or(
			yamlfile.Require(names[name] == 0, path, "is also under `resources`; remove it there, since its devices give its count"),
			yamlfile.Require(strings.Count(kind, "/") == 1 && !strings.Contains(kind, "="), path, "must be a CDI kind, such as xilinx.com/fpga"),
			yamlfile.Require(!kinds[kind], path, "has the same kind as another name; remove one of them"),
		); err != nil {
			return err
		}
		names[name], kinds[kind] = 1, true
	}
	if err := resource.CheckCounts(names); err != nil {
		return &yamlfile.Invalid{Path: "devices", Reason: err.Error()}
	}
	return nil
}

// deviceWatch follows the CDI files, and checks each device in them.
type deviceWatch struct {
	// catalog has every device that is described, whether or not it works.
	catalog atomic.Pointer[device.Catalog]

	meter device.Meter

	mu     sync.Mutex
	stamp  string
	checks map[string]*deviceCheck
}

// use reads a GPU that an attempt holds. It goes by the catalog, since an adopted attempt has only its devices' paths.
func (w *deviceWatch) use(ctx context.Context, held *device.Device) (device.Use, bool) {
	for _, d := range w.catalog.Load().Devices {
		if slices.Equal(d.Own, held.Own) {
			return w.meter.Read(ctx, d)
		}
	}
	return device.Use{}, false
}

// deviceCheck has a goroutine of its own, so that a device which hangs holds up no other.
type deviceCheck struct {
	done chan struct{}
	err  error
}

// survey returns the devices that work, and what is wrong with the others and with the files.
func (w *deviceWatch) survey(ctx context.Context, config Config) (working []*device.Device, faults []error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if stamp := fmt.Sprint(device.Stamp(config.CDIDirs), config.Devices); stamp != w.stamp {
		w.stamp = stamp
		w.catalog.Store(new(device.Read(config.CDIDirs, config.Devices)))
	}
	catalog, checks := w.catalog.Load(), map[string]*deviceCheck{}
	for _, d := range catalog.Devices {
		check := w.checks[d.Own[0]]
		if check == nil || check.ended() {
			check = &deviceCheck{done: make(chan struct{})}
			go func() {
				check.err = d.Check()
				close(check.done)
			}()
		}
		checks[d.Own[0]] = check
	}
	w.checks = checks
	for _, d := range catalog.Devices {
		if err := checks[d.Own[0]].await(ctx); err != nil {
			faults = append(faults, fmt.Errorf("%s is taken out: %w", d.Name, err))
		} else {
			working = append(working, d)
		}
	}
	return working, append(faults, catalog.Faults...)
}

func (c *deviceCheck) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *deviceCheck) await(ctx context.Context) error {
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	if !c.ended() {
		return errors.New("it does not answer")
	}
	return c.err
}

// surveyDevices returns the event that tells the roster what was found, and one sentence about all that is wrong.
func (a *Agent) surveyDevices(patience time.Duration) (event func(*node), err error) {
	ctx, cancel := context.WithTimeout(a.ctx, patience)
	defer cancel()
	config := a.settings.Load().Config
	working, faults := a.devices.survey(ctx, config)
	var sentences []string
	for _, fault := range faults {
		sentences = append(sentences, clip(strings.Join(strings.Fields(fault.Error()), " "), maxReason/2))
	}
	if len(faults) > 0 {
		err = errors.New(strings.Join(sentences, "; "))
	}
	return func(n *node) { n.roster.SetDevices(working, slices.Sorted(maps.Keys(config.Devices)), time.Now()) }, err
}

// findDevices is called before the loop starts.
func (n *node) findDevices() {
	event, err := n.surveyDevices(firstPatience)
	event(n)
	if err := errors.Join(err, n.devices.catalog.Load().Undescribed("/")); err != nil {
		n.log.Warn("some of the host's devices are not offered", "reason", err)
	}
}

func (a *Agent) deviceChecks() []health.Check {
	return []health.Check{{
		Code: devicesCheck, Devices: true, Deadline: devicePatience + 5*time.Second,
		Probe: func(context.Context) error {
			event, err := a.surveyDevices(devicePatience)
			a.post(event)
			return err
		},
		Advice: "Look in dmesg for a device's fault. If a file is missing or damaged, as after an upgrade of the driver, write the CDI file " +
			"again with `nvidia-ctk cdi generate` or `amd-ctk cdi generate`. The node goes on with its other devices.",
	}, {
		Code: "cdi", WarnOnly: true,
		Probe:  func(context.Context) error { return a.devices.catalog.Load().Undescribed("/") },
		Advice: "The agent offers the GPUs as soon as the file is in one of its cdi_dirs.",
	}}
}

// fenceOf says what the attempt may use, and what it must be kept from.
func (a *Agent) fenceOf(t *attempt) (fence isolation.Fence) {
	if claim := t.claim; claim != nil {
		fence = isolation.Fence{Devices: claim.Devices, Cores: claim.Cores, SharesCores: claim.SharesCores}
	}
	for _, d := range a.devices.catalog.Load().Devices {
		reaches := func(mount isolation.Mount) bool {
			return paths.Within(mount.Path, "/dev") ||
				slices.ContainsFunc(d.Own, func(node string) bool { return paths.Within(node, mount.Path) })
		}
		if (len(fence.Devices) > 0 || slices.ContainsFunc(t.mounts, reaches)) && !slices.ContainsFunc(fence.Devices, d.Overlaps) {
			fence.Barred = append(fence.Barred, d)
		}
	}
	return fence
}

// coresToPin returns the host's cores if tasks are to be pinned to them.
func (a *Agent) coresToPin() ([]device.Core, error) {
	if !a.opened.PinCores {
		return nil, nil
	}
	cores, err := device.Cores()
	if err == nil && a.room.CPU > resource.Core*resource.Millicores(len(cores)) {
		err = fmt.Errorf("pin_cores cannot give out %s CPU on a host with %d cores; lower `cpu`, or remove one of the two", a.room.CPU, len(cores))
	}
	return cores, err
}

func coreIDs(cores []device.Core) (ids []int) {
	for _, core := range cores {
		ids = append(ids, core.ID)
	}
	return ids
}

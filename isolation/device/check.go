package device

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
)

// Check says why a task could not use the device now. It may hang on a broken driver.
func (d *Device) Check() error {
	if _, err := Needs([]*Device{d}); err != nil {
		return err
	}
	for _, node := range d.Own {
		// Whoever opens a card's node first becomes the master of its display.
		if strings.HasPrefix(node, "/dev/dri/card") {
			continue
		}
		// Other errors, such as EBUSY from a device in use, do not mean that it is broken.
		fd, err := unix.Open(node, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err == nil {
			unix.Close(fd)
		} else if errors.Is(err, unix.ENXIO) || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.EIO) {
			return fmt.Errorf("%s cannot be opened: %w", node, err)
		}
	}
	return nil
}

func (d *Device) findNUMA() int {
	for _, listed := range d.edits.DeviceNodes {
		if node, err := findNode(listed); err == nil {
			for _, dir := range []string{inSysfs(node) + "/device", nvidiaInSysfs("/", node.Major, node.Minor)} {
				text, _ := os.ReadFile(dir + "/numa_node") // Most nodes have no such file.
				if numa, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && numa >= 0 {
					return numa
				}
			}
		}
	}
	return NoNUMA
}

const nvidiaGPUs = "proc/driver/nvidia/gpus"

var nvidiaMinor = regexp.MustCompile(`(?m)^Device Minor:\s*(\d+)`)

// nvidiaInSysfs finds a GPU's place on the bus. NVIDIA's nodes are not listed in /sys/dev.
func nvidiaInSysfs(root string, major, minor uint32) string {
	const nvidiaMajor = 195
	gpus, _ := os.ReadDir(filepath.Join(root, nvidiaGPUs)) // Without the driver there are none.
	for _, gpu := range gpus {
		text, _ := os.ReadFile(filepath.Join(root, nvidiaGPUs, gpu.Name(), "information"))
		if match := nvidiaMinor.FindSubmatch(text); major == nvidiaMajor && match != nil && string(match[1]) == fmt.Sprint(minor) {
			return filepath.Join(root, "sys/bus/pci/devices", gpu.Name())
		}
	}
	return os.DevNull
}

// Undescribed says what to run if the host under root has a GPU's driver, and the catalog has no GPU.
func (c Catalog) Undescribed(root string) error {
	if slices.ContainsFunc(c.Devices, func(d *Device) bool { return d.Resource == resource.GPU }) {
		return nil
	}
	const nvidia, amd = "nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml", "amd-ctk cdi generate --output=/etc/cdi/amd.json"
	for _, sign := range [][2]string{{nvidiaGPUs, nvidia}, {"dev/nvidia0", nvidia}, {"dev/kfd", amd}} {
		if _, err := os.Stat(filepath.Join(root, sign[0])); err == nil {
			return fmt.Errorf("this host has GPUs (/%s), but no CDI file describes them; run as root: %s", sign[0], sign[1])
		}
	}
	return nil
}

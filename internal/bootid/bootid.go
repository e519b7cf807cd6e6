// Package bootid names the running kernel: every process on a host reads the same id, until the host reboots.
package bootid

import (
	"os"
	"strings"
)

// Read returns the id.
func Read() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}

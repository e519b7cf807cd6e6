// Package resource holds the units in which room is measured, and reads them as people write them.
package resource

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Millicores is CPU in thousandths of a core.
type Millicores int64

// Bytes is an amount of memory or disk.
type Bytes int64

// GPUs is a number of whole devices.
type GPUs int64

// MaxGPUs is more than any host has.
const MaxGPUs GPUs = 1024

// Units of CPU and of size.
const (
	Core Millicores = 1000

	KiB Bytes = 1 << 10
	MiB Bytes = 1 << 20
	GiB Bytes = 1 << 30
	TiB Bytes = 1 << 40
)

func (m Millicores) String() string {
	return strconv.FormatFloat(float64(m)/float64(Core), 'f', -1, 64)
}

// String gives the size in the largest binary unit, to two decimals at most.
func (b Bytes) String() string {
	value, unit := float64(b), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if math.Abs(value) < 1024 {
			break
		}
		value, unit = value/1024, larger
	}
	return strconv.FormatFloat(math.Round(value*100)/100, 'f', -1, 64) + unit
}

const (
	maxCores = 1e6
	maxBytes = 1 << 60
)

var (
	cpuPattern  = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*(m?)$`)
	sizePattern = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*(?:(b)|([kmgtp])i?b?)?$`)
)

// ParseCPU reads a number of cores such as "2" or "0.5", or millicores such as "500m".
func ParseCPU(text string) (Millicores, error) {
	match := cpuPattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return 0, fmt.Errorf("cannot read %q as CPU; write a number of cores, such as 2 or 0.5", text)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	if match[2] == "m" {
		value /= float64(Core)
	}
	if err != nil || value > maxCores {
		return 0, fmt.Errorf("%q is more CPU than any host has", text)
	}
	cpu := Millicores(math.Round(value * float64(Core)))
	if cpu == 0 && value > 0 {
		return 0, fmt.Errorf("%q is less than a thousandth of a core", text)
	}
	return cpu, nil
}

// ParseBytes reads a size such as "512MiB", "512M", "2g" or "1.5 GB". Every unit is a power of 1024,
// as in Slurm, Docker and the JVM. A bare number other than 0 is refused, since those disagree on its unit.
func ParseBytes(text string) (Bytes, error) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, fmt.Errorf("cannot read %q as a size; write it like 512MiB or 1.5GiB", text)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	switch {
	case match[3] != "":
		value *= math.Pow(1024, float64(1+strings.Index("kmgtp", match[3])))
	case match[2] == "" && value != 0:
		return 0, fmt.Errorf("the size %[1]s is ambiguous without a unit; write %[1]sMiB or %[1]sGiB", match[1])
	}
	if err != nil || value > maxBytes {
		return 0, fmt.Errorf("the size %q is too large", text)
	}
	return Bytes(math.Round(value)), nil
}

// UnmarshalText lets configuration files hold CPU as ParseCPU reads it.
func (m *Millicores) UnmarshalText(text []byte) (err error) {
	*m, err = ParseCPU(string(text))
	return err
}

// UnmarshalText lets configuration files hold a size as ParseBytes reads it.
func (b *Bytes) UnmarshalText(text []byte) (err error) {
	*b, err = ParseBytes(string(text))
	return err
}

// Set makes *Millicores a command-line flag.
func (m *Millicores) Set(text string) error { return m.UnmarshalText([]byte(text)) }

// Type names the flag's value in help.
func (*Millicores) Type() string { return "cores" }

// Set makes *Bytes a command-line flag.
func (b *Bytes) Set(text string) error { return b.UnmarshalText([]byte(text)) }

// Type names the flag's value in help.
func (*Bytes) Type() string { return "size" }

func (g GPUs) String() string { return strconv.FormatInt(int64(g), 10) }

// UnmarshalText lets configuration files hold a number of GPUs.
func (g *GPUs) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 31)
	if err != nil {
		return fmt.Errorf("cannot read %.60q as a number of GPUs; write a whole number, such as 1", text)
	}
	*g = GPUs(n)
	return nil
}

// Set makes *GPUs a command-line flag.
func (g *GPUs) Set(text string) error { return g.UnmarshalText([]byte(text)) }

// Type names the flag's value in help.
func (*GPUs) Type() string { return "N" }

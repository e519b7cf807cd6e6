package importer

import (
	"fmt"
	"regexp"
	"strings"
)

// amount is resources as either scheduler writes them: a room, or a fraction of the cluster.
type amount struct {
	room
	fraction float64
	// inexact is set if it had different percentages, of which the least is kept, or a resource that is not known.
	inexact bool
}

// The forms are "4 vcores", "50% memory", "50%" and "memory-mb=10Gi".
var (
	numberThenName = regexp.MustCompile(`^([\d.]+)\s*(%?)\s*([a-z]*)$`)
	nameThenNumber = regexp.MustCompile(`^([\w./-]+)\s*=\s*([\d.]+)\s*(%|[kmgt]i?|)$`)
	// Between "1024 mb" and "1 vcores" the comma may be missing.
	missingComma = regexp.MustCompile(`(mb|vcores)\s+(\d)`)
)

var unitsInMiB = map[string]float64{
	"": 1, "ki": 1.0 / 1024, "mi": 1, "gi": 1 << 10, "ti": 1 << 20, "k": 1e3 / (1 << 20), "m": 1e6 / (1 << 20), "g": 1e9 / (1 << 20), "t": 1e12 / (1 << 20),
}

func parseAmount(text string) (amount, error) {
	var a amount
	percentages := 0
	for _, part := range commaList(missingComma.ReplaceAllString(strings.ToLower(strings.Trim(text, "[] \t\r\n")), "$1,$2")) {
		var name, digits, unit string
		if match := numberThenName.FindStringSubmatch(part); match != nil {
			digits, unit, name = match[1], match[2], match[3]
		} else if match := nameThenNumber.FindStringSubmatch(part); match != nil {
			name, digits, unit = match[1], match[2], match[3]
		}
		number, err := parseNumber(digits)
		switch {
		case err != nil || (name == "" && unit == ""):
			return a, fmt.Errorf(`%.60q is not an amount such as "4096 mb, 2 vcores" or "[memory=4096,vcores=2]"`, text)
		case unit == "%":
			if percentages++; percentages == 1 {
				a.fraction = number / 100
			}
			a.inexact, a.fraction = a.inexact || a.fraction != number/100, min(a.fraction, number/100)
		case name == "mb" || name == "memory" || name == "memory-mb":
			a.Memory = megabytes(number * unitsInMiB[unit])
		case name == "vcores":
			a.CPU = number
		case name == "yarn.io/gpu":
			a.GPUs = int(number)
		default:
			a.inexact = true
		}
	}
	if a.room != (room{}) && percentages > 0 {
		a.fraction, a.inexact = 0, true
	}
	return a, nil
}

const inexactAmount = "only its CPU, memory and GPUs, or else its least percentage, are carried over"

func (r room) plus(other room) room {
	return room{r.CPU + other.CPU, r.Memory + other.Memory, r.GPUs + other.GPUs}
}

func (r room) times(factor float64) room {
	return room{r.CPU * factor, megabytes(float64(r.Memory) * factor), int(float64(r.GPUs) * factor)}
}

// exceeds ignores what the limit leaves unstated.
func (r room) exceeds(limit room) bool {
	return (limit.CPU > 0 && r.CPU > limit.CPU) || (limit.Memory > 0 && r.Memory > limit.Memory) || (limit.GPUs > 0 && r.GPUs > limit.GPUs)
}

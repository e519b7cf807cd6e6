package resource

import (
	"encoding/binary"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"
)

// Counts holds amounts of named resources, such as licences. It is one word that never changes, so a Room stays
// cheap to copy and can be compared with ==. The zero Counts holds nothing.
type Counts struct {
	// packed has the amounts that are not zero, in the order of their names.
	packed unique.Handle[string]
}

// An entry is an amount in 8 bytes, the length of its name in 4, and the name.
const entryHead = 12

func appendEntry(packed []byte, name string, amount int64) []byte {
	if amount == 0 {
		return packed
	}
	packed = binary.LittleEndian.AppendUint64(packed, uint64(amount))
	packed = binary.LittleEndian.AppendUint32(packed, uint32(len(name)))
	return append(packed, name...)
}

func cutEntry(packed string) (name string, amount int64, rest string) {
	head := []byte(packed[:entryHead])
	end := entryHead + int(binary.LittleEndian.Uint32(head[8:]))
	return packed[entryHead:end], int64(binary.LittleEndian.Uint64(head)), packed[end:]
}

func pack(entries []byte) Counts {
	if len(entries) == 0 {
		return Counts{}
	}
	return Counts{unique.Make(string(entries))}
}

func (c Counts) entries() string {
	if c.IsZero() {
		return ""
	}
	return c.packed.Value()
}

// NewCounts takes the amounts that are not zero.
func NewCounts(amounts map[string]int64) Counts {
	if len(amounts) == 0 {
		return Counts{}
	}
	var entries []byte
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		entries = appendEntry(entries, name, amounts[name])
	}
	return pack(entries)
}

// IsZero reports whether c holds nothing.
func (c Counts) IsZero() bool { return c == Counts{} }

// All yields the amounts in the order of their names.
func (c Counts) All() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for left := c.entries(); left != ""; {
			name, amount, rest := cutEntry(left)
			if !yield(name, amount) {
				return
			}
			left = rest
		}
	}
}

// Map returns the amounts by name, or nil if there are none.
func (c Counts) Map() map[string]int64 {
	if c.IsZero() {
		return nil
	}
	return maps.Collect(c.All())
}

// Of is the amount of one resource.
func (c Counts) Of(name string) int64 {
	for own, amount := range c.All() {
		if own == name {
			return amount
		}
	}
	return 0
}

// Among returns c without the resources that other lacks.
func (c Counts) Among(other Counts) Counts {
	if c.IsZero() || other.IsZero() {
		return Counts{}
	}
	return c.with(other, func(own, others int64) int64 {
		if others == 0 {
			return 0
		}
		return own
	})
}

// with combines the two amounts of each resource that either has.
func (c Counts) with(other Counts, combine func(own, others int64) int64) Counts {
	if c.IsZero() && other.IsZero() {
		return c
	}
	entries := make([]byte, 0, 128)
	for a, b := c.entries(), other.entries(); a != "" || b != ""; {
		name := firstName(a, b)
		entries = appendEntry(entries, name, combine(takeEntry(&a, name), takeEntry(&b, name)))
	}
	return pack(entries)
}

// firstName is the name that sorts first in two lists of entries, of which one may be empty.
func firstName(a, b string) string {
	if a == "" {
		a = b
	} else if b == "" {
		b = a
	}
	first, _, _ := cutEntry(a)
	second, _, _ := cutEntry(b)
	return min(first, second)
}

// takeEntry removes the first entry if it has the name, and returns its amount.
func takeEntry(entries *string, name string) int64 {
	if *entries != "" {
		if first, amount, rest := cutEntry(*entries); first == name {
			*entries = rest
			return amount
		}
	}
	return 0
}

// plus adds other so many times.
func (c Counts) plus(other Counts, times int64) Counts {
	return c.with(other, func(own, others int64) int64 { return own + times*others })
}

func (c Counts) fits(room Counts) bool {
	for name, amount := range c.All() {
		if amount > max(room.Of(name), 0) {
			return false
		}
	}
	return true
}

// Bounds on counted resources.
const (
	MaxCount = 1_000_000_000
	// MaxCounted is how many names a task, a node or the cluster may have.
	MaxCounted   = 32
	maxCountName = 63
)

// Check refuses names and amounts that a user or an admin may not write.
func (c Counts) Check() error { return CheckCounts(c.Map()) }

// CheckCounts refuses names and amounts that a user or an admin may not write.
func CheckCounts(amounts map[string]int64) error {
	if len(amounts) > MaxCounted {
		return fmt.Errorf("there are %d counted resources; the limit is %d", len(amounts), MaxCounted)
	}
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		if err := checkCountName(name); err != nil {
			return err
		}
		if amount := amounts[name]; amount < 0 || amount > MaxCount {
			return fmt.Errorf("the count of %s is %d; write a whole number from 0 to %d", name, amount, MaxCount)
		}
	}
	return nil
}

func checkCountName(name string) error {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	if name == "" || len(name) > maxCountName || !strings.Contains(letters, name[:1]) || strings.Trim(name, letters+"0123456789_.-@/") != "" {
		return fmt.Errorf("%.70q cannot name a resource; begin with a letter, and use at most %d letters, digits and _ . - @ /", name, maxCountName)
	}
	builtIn := map[string]string{"cpu": "cpu", "cpus": "cpu", "memory": "memory", "gpu": "gpus", "gpus": "gpus", "disk": "disk", "ports": "ports"}
	if key, taken := builtIn[strings.ToLower(name)]; taken {
		return fmt.Errorf("%s is built in, and cannot name a counted resource; use `%s`", name, key)
	}
	return nil
}

// Set makes *Counts a command-line flag, which adds NAME=N each time that it is given. NAME alone is one.
func (c *Counts) Set(text string) error {
	amounts := maps.Collect(c.All())
	for word := range strings.SplitSeq(text, ",") {
		name, number, numbered := strings.Cut(word, "=")
		amount, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
		if !numbered {
			amount = 1
		} else if err != nil {
			return fmt.Errorf("cannot read %.70q; write a name and a whole number, such as matlab=2", word)
		}
		amounts[strings.TrimSpace(name)] = amount
	}
	if err := CheckCounts(amounts); err != nil {
		return err
	}
	*c = NewCounts(amounts)
	return nil
}

// Type names the flag's value in help.
func (*Counts) Type() string { return "NAME=N" }

// String gives the amounts as Set reads them.
func (c Counts) String() string {
	var words []string
	for name, amount := range c.All() {
		words = append(words, fmt.Sprintf("%s=%d", name, amount))
	}
	return strings.Join(words, ",")
}

package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rung/rung/internal/jobspec"
)

// An array is the task ids of a job array, in order. The task with Rung's index i has the id at i.
type array []run

// A run is the ids from first to last, in steps.
type run struct{ first, last, step uint32 }

func (r run) count() uint32 { return (r.last-r.first)/r.step + 1 }

// parseArray reads ids such as 1-9:2,20, and the limit that may follow a %.
func parseArray(text string) (a array, limit uint32, err error) {
	text, most, limited := strings.Cut(strings.NewReplacer("[", "", "]", "").Replace(text), "%")
	if n, err := strconv.ParseUint(most, 10, 32); err == nil {
		limit = uint32(min(n, jobspec.MaxTasks))
	} else if limited {
		return nil, 0, errors.New("what follows % must be the most tasks that run at once")
	}
	total, ordered := 0, true
	for part := range strings.SplitSeq(text, ",") {
		r, err := parseRun(part)
		if err != nil {
			return nil, 0, err
		}
		total += int(r.count())
		if total > jobspec.MaxTasks {
			return nil, 0, fmt.Errorf("an array has at most %d tasks", jobspec.MaxTasks)
		}
		ordered = ordered && (len(a) == 0 || a[len(a)-1].last < r.first)
		a = append(a, r)
	}
	if ordered && len(a) == 1 {
		return a, limit, nil
	}
	ids := a.ids()
	slices.Sort(ids)
	return arrayOf(slices.Compact(ids), true), limit, nil
}

func parseRun(text string) (run, error) {
	span, step, stepped := strings.Cut(text, ":")
	first, last, ranged := strings.Cut(span, "-")
	if !ranged {
		last = first
	}
	if !stepped {
		step = "1"
	}
	var n [3]uint32
	for i, digits := range []string{first, last, step} {
		value, err := strconv.ParseUint(digits, 10, 31)
		if err != nil {
			return run{}, fmt.Errorf("%.40q is neither a task's id nor a range; write, for example, 0-15, 1,3,7 or 0-15:4%%2", text)
		}
		n[i] = uint32(value)
	}
	if n[0] > n[1] || n[2] == 0 {
		return run{}, fmt.Errorf("the range %.40q has no task", text)
	}
	n[1] -= (n[1] - n[0]) % n[2]
	if n[0] == n[1] {
		n[2] = 1
	}
	return run{n[0], n[1], n[2]}, nil
}

// arrayOf joins ordered ids into runs. As in Slurm, steps are used only if all the ids make one run.
func arrayOf(ids []uint32, steps bool) (a array) {
	if steps && len(ids) > 2 {
		whole := array{{ids[0], ids[len(ids)-1], ids[1] - ids[0]}}
		if int(whole.count()) == len(ids) && slices.Equal(whole.ids(), ids) {
			return whole
		}
	}
	for _, id := range ids {
		if last := len(a) - 1; last >= 0 && a[last].last+1 == id {
			a[last].last = id
		} else {
			a = append(a, run{id, id, 1})
		}
	}
	return a
}

func (a array) ids() (ids []uint32) {
	for _, r := range a {
		for id := r.first; id <= r.last; id += r.step {
			ids = append(ids, id)
		}
	}
	return ids
}

func (a array) count() (n uint32) {
	for _, r := range a {
		n += r.count()
	}
	return n
}

// id is Slurm's id for the task with one of Rung's indexes.
func (a array) id(index uint32) uint32 {
	for _, r := range a {
		if index < r.count() {
			return r.first + index*r.step
		}
		index -= r.count()
	}
	return index
}

func (a array) has(id uint32) bool {
	return slices.ContainsFunc(a, func(r run) bool { return r.first <= id && id <= r.last && (id-r.first)%r.step == 0 })
}

func (a array) String() string {
	parts := make([]string, len(a))
	for i, r := range a {
		parts[i] = itoa(r.first)
		if r.last > r.first {
			parts[i] += "-" + itoa(r.last)
		}
		if r.step > 1 {
			parts[i] += ":" + itoa(r.step)
		}
	}
	return strings.Join(parts, ",")
}

func itoa[T ~int | ~int32 | ~int64 | ~uint32 | ~uint64](n T) string {
	return strconv.FormatInt(int64(n), 10)
}

package slurm

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rung/rung/internal/jobspec"
)

// In Slurm each task of an array is a job with a number of its own, which scripts put in the names of files.
// Here that number is made of the job's and the task's index, and lies above every real job's.
const firstTaskNumber = 1_000_000_000_000_000

func taskNumber(job uint64, index uint32) uint64 {
	return firstTaskNumber + job*jobspec.MaxTasks + uint64(index)
}

// A target is a job, or some tasks of an array, as a command line names it.
type target struct {
	job uint64
	// ids are set for JOB_ID and JOB_[IDS], and index for a task's own number.
	ids   array
	index *uint32
}

func (t target) whole() bool { return t.ids == nil && t.index == nil }

func (t target) covers(of array, index uint32) bool {
	return t.whole() || t.index != nil && *t.index == index || t.ids.has(of.id(index))
}

func parseTarget(text string) (t target, err error) {
	digits, ids, partial := strings.Cut(text, "_")
	if t.job, err = strconv.ParseUint(digits, 10, 63); err == nil && partial && ids != "*" {
		t.ids, _, err = parseArray(ids)
	}
	if t.job >= firstTaskNumber && !partial {
		n := t.job - firstTaskNumber
		t.job, t.index = n/jobspec.MaxTasks, new(uint32(n%jobspec.MaxTasks))
	}
	if err != nil || t.job == 0 {
		return t, fmt.Errorf("invalid job id %.60q; write JOB, JOB_TASK or JOB_[FIRST-LAST]", text)
	}
	return t, nil
}

func parseTargets(words ...string) (targets []target, err error) {
	for _, text := range outsideBrackets(strings.Join(words, ",")) {
		t, err := parseTarget(text)
		if err != nil {
			return nil, err
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// outsideBrackets splits a list at the commas and spaces that are not between [ and ].
func outsideBrackets(text string) (parts []string) {
	inside, from := false, 0
	for at, r := range text + "," {
		inside = (inside || r == '[') && r != ']' && at < len(text)
		if !inside && (r == ',' || r == ' ' || r == '\n') {
			if at > from {
				parts = append(parts, text[from:at])
			}
			from = at + 1
		}
	}
	return parts
}

// foldHosts is the reverse of hostlist.Expand, and keeps the order.
func foldHosts(hosts []string) string {
	var groups []string
	for len(hosts) > 0 {
		stem, _ := splitNumber(hosts[0])
		var numbers []string
		for _, host := range hosts {
			other, digits := splitNumber(host)
			if other != stem || digits == "" {
				break
			}
			numbers = append(numbers, digits)
		}
		if len(numbers) < 2 {
			groups, hosts = append(groups, hosts[0]), hosts[1:]
		} else {
			groups, hosts = append(groups, stem+"["+foldNumbers(numbers)+"]"), hosts[len(numbers):]
		}
	}
	return strings.Join(groups, ",")
}

func splitNumber(host string) (stem, digits string) {
	const mostDigits = 9
	stem = strings.TrimRight(host, "0123456789")
	if len(host)-len(stem) > mostDigits {
		return host, ""
	}
	return stem, host[len(stem):]
}

func foldNumbers(numbers []string) string {
	var ranges []string
	for len(numbers) > 0 {
		first, _ := strconv.Atoi(numbers[0])
		n := 1
		for n < len(numbers) && numbers[n] == fmt.Sprintf("%0*d", len(numbers[0]), first+n) {
			n++
		}
		text := numbers[0]
		if n > 1 {
			text += "-" + numbers[n-1]
		}
		ranges, numbers = append(ranges, text), numbers[n:]
	}
	return strings.Join(ranges, ",")
}

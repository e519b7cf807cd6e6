package importer

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rung/rung/yarn/conf"
)

// settings is a file of properties that remembers which were asked for, so that the others can be listed.
type settings struct {
	im   *importer
	file string
	// own is its own properties, and all has those of earlier files too.
	own   map[string]conf.Property
	all   conf.Properties
	taken map[string]bool
	// err is about the first value that could not be read.
	err error
}

func newSettings(im *importer, file string, own conf.Properties, earlier *settings) *settings {
	s := &settings{im: im, file: file, own: map[string]conf.Property{}, all: own, taken: map[string]bool{}}
	if earlier != nil {
		s.all = slices.Concat(earlier.all, own)
	}
	for _, p := range own {
		if !s.own[p.Name].Final {
			s.own[p.Name] = p
		}
	}
	return s
}

// raw keeps the spaces around a value, which matter in an access list.
func (s *settings) raw(name string) (value string, set bool) {
	s.taken[name] = true
	p, set := s.own[name]
	return p.Value, set
}

// text is empty for a setting that is not there, or that cannot be known.
func (s *settings) text(name string) string {
	value, _ := s.raw(name)
	if strings.Contains(value, "${") {
		value = s.all.Expand(name)
	}
	if strings.Contains(value, "${") {
		s.leave(name, "it refers to a variable that these files do not set")
		return ""
	}
	return strings.TrimSpace(value)
}

func (s *settings) list(name string) []string { return commaList(s.text(name)) }

func commaList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// number is 0 for a setting that is not there. YARN writes -1 for "none", so callers use only what is above 0.
func (s *settings) number(name string) float64 {
	text := s.text(name)
	if text == "" {
		return 0
	}
	number, err := parseNumber(text)
	s.fail(name, err)
	return number
}

func (s *settings) duration(name string, unit time.Duration) time.Duration {
	return toDuration(s.number(name), unit)
}

// toDuration gives 0, for none, where a number stands for never.
func toDuration(number float64, unit time.Duration) time.Duration {
	const forEver = 100 * 365 * 24 * time.Hour
	if length := number * float64(unit); length > 0 && length < float64(forEver) {
		return time.Duration(length)
	}
	return 0
}

// parseNumber also takes the f or d that Java allows at the end.
func parseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(strings.TrimRight(strings.TrimSpace(text), "fFdD"), 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, fmt.Errorf("%.40q is not a number", text)
	}
	return number, nil
}

func (s *settings) fail(name string, err error) {
	if err != nil {
		s.err = cmp.Or(s.err, fmt.Errorf("%s: %s: %w", s.file, name, err))
	}
}

func (s *settings) leave(name, why string) {
	s.taken[name] = true
	s.im.leave(s.file, name, why)
}

// leaveRest lists the settings of interest that nobody asked for.
func (s *settings) leaveRest(ofInterest func(name string) bool) {
	for _, name := range slices.Sorted(maps.Keys(s.own)) {
		if !s.taken[name] && ofInterest(name) {
			s.leave(name, whyLeft(name))
		}
	}
}

// reasons explains the settings that have no counterpart. The first row with a part of the name counts.
var reasons = []struct {
	parts []string
	why   string
}{
	{[]string{"log-aggregation", "remote-app-log", "log.server", "recovery", "container-executor", "mem-check", "cgroups", "nodemanager.aux-services."},
		"Rung always isolates tasks, recovers them and copies their logs"},
	{[]string{".ha.", ".zk", "cluster-id", "store.class"}, "for failover, start several RMs with --etcd"},
	{[]string{"address", "hostname", "bind-host", ".port"}, "set `listen` in rm.yaml; agents learn the address from their join token"},
	{[]string{"keytab", "principal", "kerberos", "yarn.acl.enable"}, "users log in with certificates, and rights are always checked"},
	{[]string{"acl_administer", "aclAdminister"}, "those listed may submit, but queues have no admins of their own; see `admins`"},
	{[]string{"node-label"}, "give agents `labels`, and a queue `constraints`"},
	{[]string{"-allocation"}, "a task may have any size that a node and its queue's cap allow"},
	{[]string{"maximum-applications", "max-parallel-apps", "maxRunning", "MaxApps", "MaxJobs"},
		"Rung bounds room and not running jobs; see `user_cap` and `limits.queued_jobs`"},
	{[]string{"minimum-user-limit", "ordering-policy", "chedulingPolicy", "chedulingMode", "resource-calculator", "user-as-default-queue"},
		"users always share a queue fairly, by their dominant resource"},
	{[]string{"reemption", "scheduler.monitor"}, "Rung preempts by default; see `preempt_after` and `preempt_users_after`"},
	{[]string{"am-resource-percent", "AMShare"}, "`master_share` holds for all queues, and lies between 0 and 1"},
	{[]string{"locality"}, "a task waits for a time, and not for a number of offers; see `host_wait` and `rack_wait`"},
	{[]string{"env-whitelist", "classpath"}, "tasks get no variable of the agent's; set those that they need in its `env`"},
	{[]string{"gpu"}, "agents find GPUs in CDI files"},
}

func whyLeft(name string) string {
	for _, reason := range reasons {
		if slices.ContainsFunc(reason.parts, func(part string) bool { return strings.Contains(name, part) }) {
			return reason.why
		}
	}
	return "Rung has no such setting"
}

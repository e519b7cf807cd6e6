package importer

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

const capacityPrefix = "yarn.scheduler.capacity."

// capacityReader reads capacity-scheduler.xml, whose percentages are of the parent's and not of the cluster's.
type capacityReader struct{ *settings }

// inherited is what a queue has from those above it. The shares are of the cluster.
type inherited struct {
	guarantee, cap       float64
	defaultTime, maxTime time.Duration
}

func (im *importer) capacity(site *settings) error {
	s, err := im.read(capacityFile, site)
	if err != nil {
		return err
	}
	// Hadoop reads yarn-site.xml first, so some clusters keep these there.
	for name, p := range site.own {
		if _, overridden := s.own[name]; strings.HasPrefix(name, capacityPrefix) && !overridden {
			s.own[name], site.taken[name] = p, true
		}
	}
	r, root := capacityReader{s}, &queue{path: "root"}
	s.taken[root.key("capacity")], s.taken[root.key("maximum-capacity")] = true, true // The root is the whole cluster.
	if err := r.queue(root, inherited{guarantee: 1, cap: 1}); err != nil {
		return fmt.Errorf("%s: %w", capacityFile, err)
	}
	im.finishQueues(root, site, capacityFile)
	r.mappings(root)
	const masters = capacityPrefix + "maximum-am-resource-percent"
	if part := s.number(masters); part > 0 && part < 1 {
		im.rm.Scheduling.MasterShare = part
	} else if part != 0 {
		s.leave(masters, whyLeft(masters))
	}
	s.leaveRest(func(string) bool { return true })
	return s.err
}

func (q *queue) key(setting string) string { return capacityPrefix + q.path + "." + setting }

func (r capacityReader) queue(q *queue, from inherited) error {
	if list, set := r.raw(q.key("acl_submit_applications")); set {
		q.maySubmit(list)
	}
	if list, set := r.raw(q.key("acl_administer_queue")); set {
		q.mayAdminister(list)
		r.leave(q.key("acl_administer_queue"), whyLeft("acl_administer"))
	}
	if strings.EqualFold(r.text(q.key("state")), "STOPPED") {
		q.State = "closed"
	}
	if key := q.key("maximum-application-lifetime"); r.number(key) != 0 {
		from.maxTime = r.duration(key, time.Second)
	}
	from.defaultTime = cmp.Or(r.duration(q.key("default-application-lifetime"), time.Second), from.defaultTime)
	for _, name := range r.list(q.key("queues")) {
		if _, err := q.child(name); err != nil {
			return err
		}
	}
	if len(q.Queues) == 0 {
		r.leaf(q, from)
	}
	parts := r.divide(q.Queues)
	for i, child := range q.Queues {
		own := from
		own.guarantee *= parts[i]
		child.GuaranteeShare = share(own.guarantee)
		own.cap = r.limit(child, from.cap)
		if err := r.queue(child, own); err != nil {
			return err
		}
	}
	return nil
}

// divide reads the capacities of one parent's queues, and returns the part of the parent's that each has.
func (r capacityReader) divide(queues []*queue) []float64 {
	parts, sum, whole := make([]float64, len(queues)), 0.0, 100.0
	for i, q := range queues {
		key := q.key("capacity")
		text := r.text(key)
		if strings.HasPrefix(text, "[") {
			q.Guarantee = r.room(key)
			continue
		}
		digits, isWeight := strings.CutSuffix(text, "w")
		if isWeight {
			whole = 0
		}
		number, err := parseNumber(cmp.Or(digits, "0"))
		r.fail(key, err)
		parts[i], q.Weight = max(number, 0), max(number, leastWeight)
		sum += parts[i]
	}
	// Weights divide the whole, and percentages may pass 100 by their rounding.
	for i := range parts {
		parts[i] /= max(sum, whole, leastWeight)
	}
	return parts
}

func (r capacityReader) room(key string) room {
	a, err := parseAmount(r.text(key))
	if r.fail(key, err); a.inexact || a.fraction > 0 {
		r.leave(key, "only its amounts of CPU, memory and GPUs are carried over")
	}
	return a.room
}

// limit reads a queue's cap, and returns the share of the cluster that it may have.
func (r capacityReader) limit(q *queue, parent float64) float64 {
	key := q.key("maximum-capacity")
	if strings.HasPrefix(r.text(key), "[") {
		q.Cap = r.room(key)
		return parent
	}
	switch percent := r.number(key); {
	case percent == 0 && r.text(key) != "":
		q.State = "paused"
	case percent > 0 && percent < 100:
		q.CapShare = max(share(parent*percent/100), q.GuaranteeShare)
		return q.CapShare
	}
	return parent
}

// leaf sets what only matters where jobs run. In YARN a queue may allow longer than its parent, and in Rung not.
func (r capacityReader) leaf(q *queue, from inherited) {
	q.MaxTime, q.DefaultTime = from.maxTime, from.defaultTime
	if q.MaxTime > 0 {
		q.DefaultTime = min(q.DefaultTime, q.MaxTime)
	}
	// Unless it is told otherwise, YARN keeps each user to the queue's capacity.
	factor := cmp.Or(r.number(q.key("user-limit-factor")), 1)
	if factor < 0 {
		return
	}
	q.UserCap = q.Guarantee.times(factor)
	if most := share(from.guarantee * factor); most < from.cap {
		q.UserCapShare = most
	}
}

func (r capacityReader) mappings(root *queue) {
	const key = capacityPrefix + "queue-mappings"
	for _, mapping := range r.list(key) {
		parts := strings.Split(strings.ReplaceAll(mapping, " ", ""), ":")
		if len(parts) != 3 || (parts[0] != "u" && parts[0] != "g") {
			r.fail(key, fmt.Errorf("%.60q is neither u:USER:QUEUE nor g:GROUP:QUEUE", mapping))
			continue
		}
		who := parts[1]
		if parts[0] == "g" {
			who = "@" + who
		} else if who == "%user" {
			who = everyone
		}
		if name, found := root.leaf(parts[2]); found {
			r.im.rm.Scheduling.DefaultQueues = append(r.im.rm.Scheduling.DefaultQueues, defaultQueue{[]string{who}, name})
		} else {
			r.im.leave(r.file, key+": "+mapping, noSuchLeaf)
		}
	}
}

const noSuchLeaf = "it names no single queue that takes jobs; list users and @groups in `default_queues`"

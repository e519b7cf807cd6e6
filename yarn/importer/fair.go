package importer

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/yarn/conf"
)

// fairReader reads the Fair Scheduler's allocation file.
type fairReader struct {
	im   *importer
	file string
	// defaultCap is for the queues that state none.
	defaultCap *conf.Element
}

func (im *importer) fair(site *settings) error {
	const key = "yarn.scheduler.fair.allocation.file"
	named := cmp.Or(strings.TrimPrefix(site.text(key), "file:"), fairFile)
	// The directory may be a copy from another host, so a file in it goes before one at the stated path.
	r := fairReader{im: im, file: filepath.Base(named)}
	path := filepath.Join(im.dir, r.file)
	if !im.has(r.file) && named == fairFile {
		return nil
	} else if !im.has(r.file) && filepath.IsAbs(named) {
		path = named
	}
	top, err := conf.ReadElement(path, "allocations")
	if err != nil {
		return fmt.Errorf("the Fair Scheduler's allocations, which may also be put in %s: %w", im.dir, err)
	}
	if err := r.allocations(top, site); err != nil {
		return fmt.Errorf("%s: %w", r.file, err)
	}
	return nil
}

func isQueue(e conf.Element) bool { return e.XMLName.Local == "queue" || e.XMLName.Local == "pool" }

func (r *fairReader) allocations(top conf.Element, site *settings) error {
	root, scheduling := &queue{path: "root"}, &r.im.rm.Scheduling
	var beneath, rules []conf.Element
	for _, e := range top.Children {
		var err error
		switch name, _ := e.Attribute("name"); e.XMLName.Local {
		case "queue", "pool":
			if strings.EqualFold(name, "root") {
				beneath = append(beneath, e.Children...)
			} else {
				beneath = append(beneath, e)
			}
		case "queueMaxResourcesDefault":
			r.defaultCap = &e
		case "defaultMinSharePreemptionTimeout":
			scheduling.PreemptAfter, err = seconds(e)
		case "defaultFairSharePreemptionTimeout", "fairSharePreemptionTimeout":
			scheduling.PreemptUsersAfter, err = seconds(e)
		case "queuePlacementPolicy":
			rules = e.Children
		case "user":
			r.im.leave(r.file, "user "+name, whyLeft("maxRunningApps"))
		default:
			r.im.leave(r.file, e.XMLName.Local, whyLeft(e.XMLName.Local))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", e.XMLName.Local, err)
		}
	}
	// YARN makes this queue by itself.
	if !slices.ContainsFunc(beneath, func(e conf.Element) bool { name, _ := e.Attribute("name"); return isQueue(e) && name == "default" }) {
		beneath = append(beneath, conf.Element{XMLName: xml.Name{Local: "queue"}, Attributes: []xml.Attr{{Name: xml.Name{Local: "name"}, Value: "default"}}})
	}
	if _, err := r.queue(root, beneath); err != nil {
		return err
	}
	r.im.finishQueues(root, site, r.file)
	r.placement(root, rules)
	return nil
}

func seconds(e conf.Element) (time.Duration, error) {
	number, err := parseNumber(e.Text)
	return toDuration(number, time.Second), err
}

// queue reads a queue's settings and the queues beneath it, and returns what it or they are guaranteed.
func (r *fairReader) queue(q *queue, elements []conf.Element) (promised room, err error) {
	for _, e := range elements {
		if !isQueue(e) {
			if err := r.setting(q, e); err != nil {
				return promised, fmt.Errorf("%s of %s: %w", e.XMLName.Local, q.path, err)
			}
			continue
		}
		name, _ := e.Attribute("name")
		child, err := q.child(strings.TrimSpace(name))
		if err != nil {
			return promised, err
		}
		if r.defaultCap != nil {
			if err := r.limit(child, *r.defaultCap); err != nil {
				return promised, fmt.Errorf("queueMaxResourcesDefault: %w", err)
			}
		}
		beneath, err := r.queue(child, e.Children)
		if err != nil {
			return promised, err
		}
		promised = promised.plus(beneath)
	}
	// YARN accepts promises that cannot be kept, and Rung does not.
	if promised.exceeds(q.Cap) {
		r.unpromise(q.Queues)
		promised = room{}
	}
	if promised.exceeds(q.Guarantee) || q.Guarantee.exceeds(q.Cap) {
		q.Guarantee = room{}
		r.im.leave(r.file, "minResources of "+q.path, "it is above the queue's cap, or below what the queues beneath it are promised")
	}
	return room{max(promised.CPU, q.Guarantee.CPU), max(promised.Memory, q.Guarantee.Memory), max(promised.GPUs, q.Guarantee.GPUs)}, nil
}

func (r *fairReader) unpromise(queues []*queue) {
	for _, q := range queues {
		if q.Guarantee != (room{}) {
			q.Guarantee = room{}
			r.im.leave(r.file, "minResources of "+q.path, "together with others it is more than a queue above it may have")
		}
		r.unpromise(q.Queues)
	}
}

func (r *fairReader) setting(q *queue, e conf.Element) error {
	name := e.XMLName.Local
	switch isRoot := q.path == "root"; {
	case name == "aclSubmitApps":
		q.maySubmit(e.Text)
	case name == "aclAdministerApps":
		q.mayAdminister(e.Text)
		r.im.leave(r.file, name+" of "+q.path, whyLeft(name))
	case name == "weight" && !isRoot:
		weight, err := parseNumber(e.Text)
		q.Weight = max(weight, leastWeight)
		return err
	case name == "minResources" && !isRoot:
		a, err := r.amount(q, e)
		q.Guarantee, q.GuaranteeShare = a.room, share(a.fraction)
		return err
	case name == "maxResources" && !isRoot:
		return r.limit(q, e)
	default:
		r.im.leave(r.file, name+" of "+q.path, whyLeft(name))
	}
	return nil
}

func (r *fairReader) amount(q *queue, e conf.Element) (amount, error) {
	a, err := parseAmount(e.Text)
	if a.inexact {
		r.im.leave(r.file, e.XMLName.Local+" of "+q.path, inexactAmount)
	}
	return a, err
}

func (r *fairReader) limit(q *queue, e conf.Element) error {
	a, err := r.amount(q, e)
	q.Cap, q.CapShare, q.State = a.room, share(min(a.fraction, 1)), ""
	if a == (amount{}) && strings.TrimSpace(e.Text) != "" {
		q.State = "paused"
	}
	return err
}

func (r *fairReader) placement(root *queue, rules []conf.Element) {
	for _, rule := range rules {
		kind, _ := rule.Attribute("name")
		target, _ := rule.Attribute("queue")
		name, found := root.leaf(cmp.Or(target, "default"))
		switch scheduling := &r.im.rm.Scheduling; {
		case kind == "specified": // Rung always takes the queue that a job names.
		case kind == "default" && found:
			scheduling.DefaultQueues = append(scheduling.DefaultQueues, defaultQueue{[]string{everyone}, name})
		default:
			r.im.leave(r.file, "placement rule "+kind, noSuchLeaf)
		}
	}
}

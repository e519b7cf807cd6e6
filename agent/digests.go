package agent

import "sync"

// mostDigests bounds what digests holds. Forgetting one costs a call to the RM.
const mostDigests = 4096

// digests remembers what the RM has agreed that a tag stands for in a job, which never changes.
type digests struct {
	mu     sync.Mutex
	agreed map[jobTag]string
}

type jobTag struct{ job, tag string }

func (d *digests) get(key jobTag) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.agreed[key]
}

func (d *digests) put(key jobTag, digest string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.agreed == nil || len(d.agreed) == mostDigests {
		d.agreed = map[jobTag]string{}
	}
	d.agreed[key] = digest
}

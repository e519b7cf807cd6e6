package agent

// recent remembers at least the last recentSize keys.
type recent struct{ newer, older map[attemptKey]struct{} }

const recentSize = 4096

func (r *recent) add(key attemptKey) {
	if r.newer == nil || len(r.newer) == recentSize {
		r.newer, r.older = map[attemptKey]struct{}{}, r.newer
	}
	r.newer[key] = struct{}{}
}

func (r *recent) has(key attemptKey) bool {
	_, isNewer := r.newer[key]
	_, isOlder := r.older[key]
	return isNewer || isOlder
}

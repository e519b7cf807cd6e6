package loop

import "time"

// A commit costs much the same whatever it carries. On a fast disk a busy RM would spend a core on tiny ones,
// so above busyOrders in each paceWindow it lets them begin no closer than busyGap. A quieter RM never waits.
const (
	paceWindow = 100 * time.Millisecond
	busyOrders = 400
	busyGap    = 5 * time.Millisecond
)

// pace counts the orders of the present window and of the one before.
type pace struct {
	window         time.Time
	orders, before int
}

// next returns when the commit after one that began at a time, and let out some orders, may begin.
func (p *pace) next(began time.Time, orders int) time.Time {
	if age := began.Sub(p.window); age >= 2*paceWindow {
		*p = pace{window: began}
	} else if age >= paceWindow {
		*p = pace{window: began, before: p.orders}
	}
	p.orders += orders
	if p.before < busyOrders {
		return began
	}
	return began.Add(busyGap)
}

package sched

import "container/heap"

// ranked is an element that knows its order and keeps its own position in a heap.
type ranked[T comparable] interface {
	before(other T) bool
	position() *int
}

// ranking is a heap whose first element is the one whose turn it is.
type ranking[T interface {
	comparable
	ranked[T]
}] []T

func (r *ranking[T]) add(element T)    { heap.Push(r, element) }
func (r *ranking[T]) remove(element T) { heap.Remove(r, *element.position()) }
func (r *ranking[T]) fix(element T)    { heap.Fix(r, *element.position()) }
func (r *ranking[T]) reorder()         { heap.Init(r) }

// first returns the first element that suits and goes before best, or else best, which may be nil. It looks only at
// elements that go before the best so far, and their children.
func (r *ranking[T]) first(best T, suits func(T) bool) T { return r.firstUnder(0, best, suits) }

func (r *ranking[T]) firstUnder(i int, best T, suits func(T) bool) T {
	var none T
	switch all := *r; {
	case i >= len(all) || best != none && !all[i].before(best):
		return best
	case suits(all[i]):
		return all[i]
	}
	return r.firstUnder(2*i+2, r.firstUnder(2*i+1, best, suits), suits)
}

func (r *ranking[T]) Len() int           { return len(*r) }
func (r *ranking[T]) Less(i, j int) bool { return (*r)[i].before((*r)[j]) }

func (r *ranking[T]) Swap(i, j int) {
	all := *r
	all[i], all[j] = all[j], all[i]
	*all[i].position(), *all[j].position() = i, j
}

func (r *ranking[T]) Push(element any) {
	added, _ := element.(T)
	*added.position() = len(*r)
	*r = append(*r, added)
}

func (r *ranking[T]) Pop() any {
	var none T
	last := len(*r) - 1
	element := (*r)[last]
	(*r)[last], *r = none, (*r)[:last]
	return element
}

package cluster

import (
	"cmp"

	"github.com/google/btree"

	"github.com/rung/rung/api"
)

// dependents finds the jobs that wait for a job. It has one entry for each unmet dependency of each unfinished job.
// They are sorted by kind too, so that the end of a task visits only the jobs that wait task by task.
type dependents struct{ tree *btree.BTreeG[dependent] }

// dependent is a job with one of its dependencies.
type dependent struct {
	key        dependentKey
	job        *job
	dependency *api.Dependency
}

type dependentKey struct {
	awaited uint64
	kind    api.Dependency_Kind
	waiting uint64
}

func newDependents() dependents {
	return dependents{btree.NewG(32, func(x, y dependent) bool {
		a, b := x.key, y.key
		return cmp.Or(cmp.Compare(a.awaited, b.awaited), cmp.Compare(a.kind, b.kind), cmp.Compare(a.waiting, b.waiting)) < 0
	})}
}

func newDependent(j *job, d *api.Dependency) dependent {
	return dependent{dependentKey{d.Job, d.Kind, j.id}, j, d}
}

func (all dependents) add(j *job, d *api.Dependency)    { all.tree.ReplaceOrInsert(newDependent(j, d)) }
func (all dependents) remove(j *job, d *api.Dependency) { all.tree.Delete(newDependent(j, d)) }

// on returns those that wait for a job in any way.
func (all dependents) on(id uint64) []dependent {
	return all.between(dependentKey{awaited: id}, dependentKey{awaited: id + 1})
}

// following returns those that wait for a job task by task.
func (all dependents) following(id uint64) []dependent {
	const kind = api.Dependency_KIND_TASK
	return all.between(dependentKey{awaited: id, kind: kind}, dependentKey{awaited: id, kind: kind + 1})
}

// between returns a copy, since what the caller does for one entry may remove others.
func (all dependents) between(from, to dependentKey) (found []dependent) {
	all.tree.AscendRange(dependent{key: from}, dependent{key: to}, func(d dependent) bool {
		found = append(found, d)
		return true
	})
	return found
}

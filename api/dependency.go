package api

import "strings"

// Word is the kind as people write it in `after`, such as "failure".
func (k Dependency_Kind) Word() string {
	return strings.ToLower(strings.TrimPrefix(k.String(), "KIND_"))
}

// Dependencies lists all that the job waits for, from both After and Depends.
func (j *JobSpec) Dependencies() []*Dependency {
	all := make([]*Dependency, 0, len(j.GetAfter())+len(j.GetDepends()))
	for _, id := range j.GetAfter() {
		all = append(all, &Dependency{Job: id})
	}
	return append(all, j.GetDepends()...)
}

package client

import (
	"fmt"
	"strings"

	"github.com/rung/rung/api"
)

// dependency is an entry of `after` in a job file.
type dependency string

// AddAfter makes the job wait for another. text is a job's number, for its success, or KIND:JOB, as in end:42.
func AddAfter(spec *api.JobSpec, text string) error {
	word, number, hasKind := strings.Cut(text, ":")
	if !hasKind {
		word, number = api.Dependency_KIND_SUCCESS.Word(), text
	}
	kind, known := api.Dependency_Kind_value["KIND_"+strings.ToUpper(strings.TrimSpace(word))]
	if !known {
		return fmt.Errorf("%.40q is no kind of dependency; write JOB, end:JOB, failure:JOB, start:JOB or task:JOB", word)
	}
	job, err := ParseJob(strings.TrimSpace(number))
	switch {
	case err != nil:
		return err
	case hasKind:
		spec.Depends = append(spec.Depends, &api.Dependency{Job: job, Kind: api.Dependency_Kind(kind)})
	default:
		spec.After = append(spec.After, job)
	}
	return nil
}

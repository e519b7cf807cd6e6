package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/integrations/slurm/step"
	"github.com/rung/rung/internal/jobspec"
)

// killWait is Slurm's usual time between TERM and KILL.
const killWait = 30 * time.Second

// submission turns a request into a job, and completes the plan that the job's tasks are to follow.
func (r *request) submission(ctx context.Context, c *client.Client, p *plan) (*client.Submission, error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("cannot tell the current directory: %w", err)
	}
	here = resolved(here)
	if words := slices.Concat(p.Args, p.Step, []string{here}); !utf8.ValidString(strings.Join(words, " ")) {
		return nil, errors.New("an argument or the current directory is not UTF-8 text; put such a name in the script")
	}
	p.Dir = here
	if r.dir != "" {
		p.Dir = within(here, r.dir)
	}
	p.Limits, p.Array, p.Limit, p.Warning = step.OwnLimits(), r.array.String(), r.limit, r.warning

	stage := &api.StageSpec{
		Count: 1, Token: true, AllMounts: true, NoRerun: r.has("no-requeue"), Grace: durationpb.New(killWait),
		DiskBytes: int64(max(r.disk, jobspec.DefaultDisk)),
	}
	if r.limit > 0 {
		stage.TimeLimit = durationpb.New(r.limit)
	}
	cluster, err := openSite(ctx, c)
	if err != nil {
		return nil, err
	}
	if p.Layout, err = r.shape(ctx, cluster, stage); err != nil {
		return nil, err
	}
	stage.Pids = uint32(min(jobspec.MaxPids, max(jobspec.DefaultPids, 256*p.Layout.CPUs)))
	p.Variables = r.variables(p.Layout, stage.Size, here)
	p.Variables["SLURM_JOB_USER"] = os.Getenv("USER") // Until the shepherd has asked the RM.
	if stage.Mounts, err = cluster.mounts(ctx, p); err != nil {
		return nil, err
	}
	if stage.Command, err = p.command(); err != nil {
		return nil, err
	}

	spec := &api.JobSpec{
		Name: r.name, Queue: r.partition, Project: r.account, Priority: int32(-r.nice), Hold: r.has("hold"), Stages: []*api.StageSpec{stage},
		Annotations: map[string]string{arrayKey: p.Array, commentKey: r.comment},
	}
	maps.DeleteFunc(spec.Annotations, func(_, value string) bool { return value == "" })
	if err := jobspec.CheckAnnotations(spec.Annotations); err != nil {
		return nil, fmt.Errorf("--array and --comment are too long together; use ranges, or submit several arrays: %w", err)
	}
	if spec.Depends, err = r.depends(ctx, c); err != nil {
		return nil, err
	}
	spec.SecretEnv, err = r.jobEnvironment()
	return client.NewSubmission(spec), err
}

// shape gives the stage its nodes, its size and its number of tasks.
func (r *request) shape(ctx context.Context, cluster *site, stage *api.StageSpec) (l layout, err error) {
	if stage.Constraints, err = cluster.constraints(ctx, r); err != nil {
		return l, err
	}
	if err := cluster.keepTo(ctx, r, stage); err != nil {
		return l, err
	}
	least, most, err := r.nodeRange()
	var rooms []*api.Room
	if err == nil && (most > least || r.wantsWholeNodes()) {
		rooms, err = cluster.rooms(ctx, r.partition, stage)
	}
	if err != nil {
		return l, err
	}
	switch l, stage.Size, err = r.layOut(rooms); {
	case err != nil:
	case r.memoryOption == "mem-per-gpu" && l.GPUs == 0:
		err = errors.New("--mem-per-gpu needs GPUs; add --gpus, or use --mem")
	case r.array != nil && l.Nodes > 1:
		err = fmt.Errorf("--array is not served for jobs of several nodes, and this one needs %d; submit each task as a job", l.Nodes)
	case r.array != nil:
		stage.Count, stage.MaxRunning = r.array.count(), r.throttle
	case l.Nodes > 1:
		stage.Count, stage.Gang, stage.Leader, stage.Apart, stage.Ports = uint32(l.Nodes), true, true, true, 1
	}
	return l, err
}

func dependencyKinds() map[string]api.Dependency_Kind {
	return map[string]api.Dependency_Kind{
		"afterok": api.Dependency_KIND_SUCCESS, "afterany": api.Dependency_KIND_END, "afternotok": api.Dependency_KIND_FAILURE,
		"after": api.Dependency_KIND_START, "aftercorr": api.Dependency_KIND_TASK,
	}
}

// parseDependency reads all of --dependency but singleton, which it only reports.
func parseDependency(text string) (depends []*api.Dependency, singleton bool, err error) {
	if strings.ContainsAny(text, "?+") {
		return nil, false, errors.New("a choice with ? and a delay with + are not served")
	}
	kind := api.Dependency_KIND_END
	for _, item := range list(text) {
		if strings.EqualFold(item, "singleton") {
			singleton = true
			continue
		}
		jobs := strings.Split(item, ":")
		if given, known := dependencyKinds()[strings.ToLower(jobs[0])]; known && len(jobs) > 1 {
			kind, jobs = given, jobs[1:]
		}
		for _, job := range jobs {
			t, err := parseTarget(job)
			if err != nil {
				return nil, false, errors.New("write KIND:JOB[:JOB...] or singleton; the kinds are after, afterany, afterok, afternotok and aftercorr")
			} else if !t.whole() {
				return nil, false, errors.New("waiting for single tasks of an array is not served; name the whole array, or use aftercorr")
			}
			depends = append(depends, &api.Dependency{Job: t.job, Kind: kind})
		}
	}
	return depends, singleton, nil
}

func (r *request) depends(ctx context.Context, c *client.Client) ([]*api.Dependency, error) {
	depends, singleton, err := parseDependency(r.dependency)
	if err != nil {
		return nil, fmt.Errorf("invalid --dependency %.60q: %w", r.dependency, err)
	}
	for _, d := range depends {
		if d.Kind != api.Dependency_KIND_TASK {
			continue
		}
		switch other, err := c.Job(ctx, d.Job); {
		case err != nil:
			return nil, err
		case arrayIn(other) == nil:
			d.Kind = api.Dependency_KIND_SUCCESS
		case !slices.Equal(arrayIn(other), r.array):
			return nil, fmt.Errorf("aftercorr is served only between arrays with the same ids; give --array %.200s, as job %d has", arrayIn(other), d.Job)
		}
	}
	if !singleton {
		return depends, nil
	}
	user, err := me(ctx, c)
	for job, failure := range c.Jobs(ctx, &api.ListJobsRequest{User: user, Name: r.name, States: unfinished}) {
		if err = cmp.Or(err, failure); err != nil {
			break
		}
		depends = append(depends, &api.Dependency{Job: job.Id, Kind: api.Dependency_KIND_END})
	}
	return depends, err
}

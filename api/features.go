package api

// A feature is something that agents of earlier releases lack, and would silently leave out of a task. An agent states
// its features in its hello, and a task goes only to a node that has all that it needs.
type feature struct {
	// name goes on the wire, so it never changes. It completes "its agent must be upgraded for ...".
	name     string
	neededBy func(job *JobSpec, stage *StageSpec) bool
}

// FeatureRetime is needed by no stage, but by a change to one whose tasks are on nodes.
const FeatureRetime = "changing the time limit of a running task"

// FeatureGangPorts is also missing where the kernel cannot guard them.
const FeatureGangPorts = "guarding a gang's ports"

var features = []feature{
	{"leases on writable mounts", func(_ *JobSpec, stage *StageSpec) bool { return stage.NeedsLease() }},
	// An older agent would ignore the image's command and the job's logins, override its ENV, and keep it read-only.
	{"writable images with their own settings and logins", func(_ *JobSpec, stage *StageSpec) bool { return stage.GetImage() != "" }},
	{"Hadoop's streaming rules", runsStreamingTask},
	{"the outputs of a gang with a leader", hasMembersToDismiss},
	{"variables whose names have a dot or a hyphen", hasUnusualVariable},
	{"YARN's masters and containers", runsYARNProgram},
	{"Slurm's commands", runsSlurmTask},
	{"secret variables", func(job *JobSpec, _ *StageSpec) bool { return len(job.GetSecretEnv())+len(job.GetSealedEnv()) > 0 }},
	{FeatureGangPorts, func(_ *JobSpec, stage *StageSpec) bool { return stage.HasPrivatePorts() }},
	{"writable copies of files", func(_ *JobSpec, stage *StageSpec) bool { return stage.GetWritableFiles() }},
	{"terminals", runsAtTerminal},
	{FeatureRetime, func(*JobSpec, *StageSpec) bool { return false }},
	{"jobs' directories", func(_ *JobSpec, stage *StageSpec) bool { return stage.GetJobDirBytes() > 0 }},
}

// HasPrivatePorts is true of a gang, unless it is a service, which is there to be called.
func (s *StageSpec) HasPrivatePorts() bool { return s.GetGang() && !s.GetService() }

// Features lists what an agent of this release can do.
func Features() []string {
	names := make([]string, len(features))
	for i, f := range features {
		names[i] = f.name
	}
	return names
}

// FeaturesNeeded lists the features without which a stage's tasks would not run as they were asked to.
func FeaturesNeeded(job *JobSpec, stage *StageSpec) []string {
	var names []string
	for _, f := range features {
		if f.neededBy(job, stage) {
			names = append(names, f.name)
		}
	}
	return names
}

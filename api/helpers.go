package api

// Hidden commands of rung that come before a task's own command.
const (
	// TerminalTask gives it a terminal.
	TerminalTask = "terminal-task"
	// CopyFilesTask gives it copies of the job's files.
	CopyFilesTask = "copy-files-task"
)

func runsAtTerminal(_ *JobSpec, stage *StageSpec) bool {
	command := stage.GetCommand()
	return len(command) > 1 && command[0] == RungInTask && command[1] == TerminalTask
}

// Command rung submits, follows and manages jobs and nodes.
package main

import (
	"os"

	"github.com/rung/rung/cli"
)

func main() {
	code, done := cli.YARNTask(os.Args[1:])
	if !done {
		code, done = cli.Slurm(os.Args[0], os.Args[1:])
	}
	if !done {
		code, done = cli.BeforeTask(os.Args[1:])
	}
	if !done {
		code = cli.Main(os.Args[1:])
	}
	os.Exit(code)
}

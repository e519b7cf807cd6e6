// Command rung-init is the PID 1 of a task's sandbox. Only the agent starts it.
package main

import (
	"fmt"
	"os"

	"github.com/rung/rung/isolation/pid1"
)

func main() {
	if err := pid1.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "rung-init:", err)
		os.Exit(1)
	}
}

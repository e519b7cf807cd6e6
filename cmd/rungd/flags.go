package main

import (
	"github.com/spf13/pflag"

	"github.com/rung/rung/agent"
)

// override lets a flag that was given take the place of a setting.
func override[T any](flags *pflag.FlagSet, name string, setting *T, flagged T) {
	if flags.Changed(name) {
		*setting = flagged
	}
}

func roomFlags(flags *pflag.FlagSet, config *agent.Config) {
	flags.Var(&config.CPU, "cpu", "a node's CPU for work (default: all the host's cores)")
	flags.Var(&config.Memory, "memory", "a node's memory for work (default: the host's, less the reserve and headroom)")
	flags.Lookup("cpu").DefValue, flags.Lookup("memory").DefValue = "0", "0" // so that help shows no default of its own
}

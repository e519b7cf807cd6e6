package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// oneDash annotates a command that stands in for another program, whose long flags have one dash.
const oneDash = "long-flags-with-one-dash"

// oneDashPrefix begins the name of a hidden flag that takes another's place when that is written with one dash.
const oneDashPrefix = "one-dash-"

// takesSeveral annotates a flag that takes every word up to the next flag, as after a shell has expanded a glob.
const takesSeveral = "takes-several-values"

// shapeFlags are the job flags that say how many tasks there are and how they cooperate.
var shapeFlags = []string{"count", "each", "each-row", "gang", "leader", "service", "master"}

// withoutFlags hides and refuses flags whose values a command chooses itself.
func withoutFlags(command *cobra.Command, names ...string) {
	for _, name := range names {
		command.Flags().Lookup(name).Hidden = true
	}
	command.PreRunE = func(*cobra.Command, []string) error {
		if at := slices.IndexFunc(names, command.Flags().Changed); at >= 0 {
			return misuse(fmt.Sprintf("--%s has no meaning for %s; remove it", names[at], command.CommandPath()))
		}
		return nil
	}
}

// takeSpellings lets a command's flags be written with one dash, and under another program's names.
func takeSpellings(command *cobra.Command, ours map[string]string) {
	command.Annotations[oneDash] = ""
	command.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if own, known := ours[name]; known {
			name = own
		}
		return pflag.NormalizedName(name)
	})
}

// respell doubles the dash of long flags, for a command that takes them with one. It stops at the first argument.
func respell(root *cobra.Command, args []string) []string {
	command, _, err := root.Find(args)
	if _, wanted := command.Annotations[oneDash]; err != nil || !wanted {
		return args
	}
	args = slices.Clone(args)
	for i := slices.Index(args, command.Name()) + 1; i < len(args) && strings.HasPrefix(args[i], "-") && args[i] != "--"; i++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		flag := command.Flag(name)
		if name != "" && flag == nil && !strings.HasPrefix(args[i], "--") {
			flag = command.Flags().ShorthandLookup(name[:1])
			if flag != nil && (len(name) > 1 || hasValue) {
				continue // Its value is joined to it.
			}
		}
		if !strings.HasPrefix(args[i], "--") && command.Flag(oneDashPrefix+name) != nil {
			args[i] = "--" + oneDashPrefix + args[i][1:]
		} else if len(name) > 1 {
			args[i] = "--" + strings.TrimLeft(args[i], "-")
		}
		if flag == nil {
			continue
		}
		if flag.NoOptDefVal == "" && !hasValue {
			i++
		}
		for _, several := flag.Annotations[takesSeveral]; several && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-"); i++ {
			args[i+1] = "--" + name + "=" + args[i+1]
		}
	}
	return args
}

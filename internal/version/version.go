// Package version says which release of Rung a binary was built from.
package version

import "runtime/debug"

// described is the output of `git describe`, set by the Makefile.
var described string

// String returns the version. Without the Makefile, as under `go install`, it
// is the module version that the go command recorded.
func String() string {
	if described != "" {
		return described
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// Package launch turns what a master asks a container to run into a bash script.
package launch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rung/rung/internal/lazy"
	"github.com/rung/rung/yarn/hadooppb"
)

// A Node is what the node adds to a launch. Its values are text for the inside of bash's double quotes, so they may
// name variables of the task, such as $PWD. Pass any other text through Literal.
type Node struct {
	// LogDir stands for <LOG_DIR>. Commands do not quote it, so the path must hold no space.
	LogDir string
	// Defaults, such as JAVA_HOME, are set first. The launch may use them and replace them.
	Defaults map[string]string
	// Fixed variables, such as CONTAINER_ID, are set next. The launch may use them, but cannot replace them.
	Fixed map[string]string
}

// MaxVariables is the most that one launch may set.
const MaxVariables = 10000

var (
	variableName = lazy.Regexp(`^[A-Za-z_]\w*$`)
	reference    = lazy.Regexp(`\$\{?#?([A-Za-z_]\w*)`)
	literal      = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")
)

// Literal escapes text so that it keeps its value inside double quotes.
func Literal(text string) string { return literal.Replace(text) }

// Script returns the script for a launch. It is the user's own code, and must run only inside the user's task.
//
// As in YARN, each value and then the whole command is put between double quotes just as it is. So the command is
// expanded twice, and programs such as Spark escape their arguments for exactly that.
func Script(launch *hadooppb.ContainerLaunchContext, node Node) (string, error) {
	placeholders := strings.NewReplacer("<LOG_DIR>", node.LogDir, "<CPS>", ":", "<ADD_OPENS>", "", "{{", "$", "}}", "")
	command := placeholders.Replace(strings.Join(launch.GetCommand(), " "))
	if strings.TrimSpace(command) == "" {
		return "", errors.New("the container has no command")
	}
	if len(launch.Environment) > MaxVariables {
		return "", fmt.Errorf("the container sets %d variables, and the limit is %d", len(launch.Environment), MaxVariables)
	}
	own := map[string]string{}
	for _, variable := range launch.Environment {
		if _, fixed := node.Fixed[variable.GetKey()]; !fixed {
			own[variable.GetKey()] = placeholders.Replace(variable.GetValue())
		}
	}

	var script strings.Builder
	script.WriteString("#!/bin/bash\n")
	for _, variables := range []map[string]string{node.Defaults, node.Fixed, own} {
		for _, name := range inOrderOfDependence(variables) {
			if !variableName().MatchString(name) {
				return "", fmt.Errorf("the container's variable %.100q has a name that bash cannot set; use letters, digits and _", name)
			}
			fmt.Fprintf(&script, "export %s=\"%s\"\n", name, variables[name])
		}
	}
	if strings.Contains(strings.Join(launch.Command, " "), "<ADD_OPENS>") {
		// Java 8 refuses this option on its command line, but ignores this variable.
		script.WriteString("export JDK_JAVA_OPTIONS=\"--add-opens=java.base/java.lang=ALL-UNNAMED $JDK_JAVA_OPTIONS\"\n")
	}
	fmt.Fprintf(&script, "export JVM_PID=$$\nexec /bin/bash -c \"%s\"\n", command)
	if strings.ContainsRune(script.String(), 0) {
		return "", errors.New("the container's command or one of its variables holds a zero byte")
	}
	return script.String(), nil
}

// inOrderOfDependence puts each variable after those that its value names, as far as a cycle allows.
func inOrderOfDependence(variables map[string]string) (order []string) {
	seen := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		value, ok := variables[name]
		if !ok || seen[name] {
			return
		}
		seen[name] = true
		for _, match := range reference().FindAllStringSubmatch(value, -1) {
			visit(match[1])
		}
		order = append(order, name)
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		visit(name)
	}
	return order
}

// Package container runs one YARN container inside its task: it lays out the work directory as a NodeManager would,
// runs the launch script, and copies the files of the log folder to the task's own output.
package container

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/launch"
	"github.com/rung/rung/yarn/shuffle"
)

// What Prepare makes in the work directory.
const (
	logDir     = ".yarn-logs"
	localDir   = ".yarn-local"
	tempDir    = "tmp"
	tokenFile  = "container_tokens"
	scriptFile = "launch_container.sh"
)

// HTTPPort is a NodeManager's. Programs insist on one, and use it only to print links.
const HTTPPort = 8042

// A Place is where a container runs, and for whom.
type Place struct {
	ID   ids.Container
	Host string
	User string
	// Variables are set besides those of every container, and the launch cannot change them.
	Variables map[string]string
}

// A Plan is all that a container's task needs to run it. The sidecar makes it, so the task calls neither it nor the RM.
type Plan struct {
	// Links has the path among the job's files of each resource, by the name that the container knows.
	Links map[string]string
	// Reads has the other resources, each an encoded LocalResource, which the task must read for itself.
	Reads    map[string][]byte
	Tokens   []byte
	Script   string
	JavaHome string
	// User is the name in which resources are read from HDFS.
	User string
	// ShuffleKey is set for a container whose output the node's shuffle service is to serve.
	ShuffleKey []byte
}

// NewPlan checks a launch, and finds its resources.
func NewPlan(manifest *app.Manifest, context *hadooppb.ContainerLaunchContext, place Place) (*Plan, error) {
	fixed := map[string]string{
		"CONTAINER_ID": place.ID.String(), "NM_HOST": launch.Literal(place.Host), "NM_PORT": "0", "NM_HTTP_PORT": strconv.Itoa(HTTPPort),
		"LOCAL_DIRS": "$PWD/" + localDir, "LOG_DIRS": "$PWD/" + logDir, "HADOOP_TOKEN_FILE_LOCATION": "$PWD/" + tokenFile,
		"USER": launch.Literal(place.User), "LOGNAME": launch.Literal(place.User),
	}
	shuffleKey, err := findShuffleKey(manifest, context)
	if err != nil {
		return nil, err
	} else if shuffleKey != nil {
		fixed["LOCAL_DIRS"] = "$" + jobDirVariable + "/" + shuffle.LocalDir
	}
	for name, value := range place.Variables {
		fixed[name] = launch.Literal(value)
	}
	// All tasks share one account, so Hadoop's clients must be told the user's name. MALLOC_ARENA_MAX is as in YARN.
	defaults := map[string]string{"HADOOP_USER_NAME": launch.Literal(place.User), "MALLOC_ARENA_MAX": "${MALLOC_ARENA_MAX:-4}"}
	script, err := launch.Script(context, launch.Node{LogDir: "$PWD/" + logDir, Defaults: defaults, Fixed: fixed})
	if err != nil {
		return nil, err
	}
	plan := &Plan{
		Links: map[string]string{}, Reads: map[string][]byte{}, Tokens: context.Tokens, Script: script,
		JavaHome: manifest.JavaHome, User: place.User, ShuffleKey: shuffleKey,
	}
	for _, entry := range context.LocalResources {
		if err := plan.add(manifest, entry.GetKey(), entry.GetValue()); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

func (p *Plan) add(manifest *app.Manifest, name string, r *hadooppb.LocalResource) (err error) {
	if !filepath.IsLocal(name) || filepath.Clean(name) == "." {
		return fmt.Errorf("a resource is to be named %.200q, which is not a path inside the container's work directory", name)
	}
	if path, sent := manifest.Resources[app.ResourceKey(r)]; sent {
		p.Links[name] = path
		return nil
	}
	if scheme := r.GetResource().GetScheme(); !slices.Contains([]string{"", "file", "hdfs"}, strings.ToLower(scheme)) {
		return fmt.Errorf("the resource %.300q was not sent with the application, and nodes read only file: and hdfs: addresses; "+
			"name it among the master's resources too", app.URL(r.GetResource()))
	}
	p.Reads[name], err = proto.Marshal(r)
	return err
}

// A plan travels in the task's variables, which other users cannot read and the RM does not store.
const (
	planVariable = "YARN_LAUNCH_PLAN_"
	partBytes    = 100 * resource.KiB
	// MaxPlanBytes leaves room for the variables' names.
	MaxPlanBytes = jobspec.MaxEnvBytes - resource.KiB
)

// Variables returns the plan as variables for TakePlan.
func (p *Plan) Variables() (map[string]string, error) {
	text, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	if size := resource.Bytes(len(text)); size > MaxPlanBytes {
		return nil, fmt.Errorf("the container's command, variables, tokens and resource names take %s, and the limit is %s; "+
			"move long values into files, and put many files in one archive", size, MaxPlanBytes)
	}
	variables := map[string]string{}
	for len(text) > 0 {
		n := min(len(text), int(partBytes))
		for n < len(text) && !utf8.RuneStart(text[n]) {
			n--
		}
		variables[planVariable+strconv.Itoa(len(variables))], text = string(text[:n]), text[n:]
	}
	return variables, nil
}

// TakePlan reads the plan from this process's variables, and removes it from them.
func TakePlan() (*Plan, error) {
	var text []byte
	for i := 0; ; i++ {
		name := planVariable + strconv.Itoa(i)
		part, set := os.LookupEnv(name)
		if !set {
			break
		}
		text = append(text, part...)
		if err := os.Unsetenv(name); err != nil {
			return nil, err
		}
	}
	if len(text) == 0 {
		return nil, errors.New("this command runs a YARN container, and only an application's master can start it")
	}
	plan := &Plan{}
	return plan, json.Unmarshal(text, plan)
}

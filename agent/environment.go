package agent

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/isolation"
)

// hostsFile is in the work directory of a gang's members.
const hostsFile = ".rung-hosts"

// environment is a list of KEY=VALUE in which a later value replaces an earlier one.
type environment []string

func (e *environment) set(key, value string) { *e = append(*e, key+"="+value) }

func (e *environment) setNumber(key string, n uint64) { e.set(key, strconv.FormatUint(n, 10)) }

func (e *environment) setAll(values map[string]string) {
	if len(values) > 0 {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			e.set(key, values[key])
		}
	}
}

func (e environment) path() string {
	for _, entry := range slices.Backward(e) {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			return path
		}
	}
	return isolation.DefaultPath
}

// environment is all that a task gets: the defaults, the admin's, the image's, the secrets, the stage's, the item's, and Rung's own.
func (a *Agent) environment(t *attempt, item map[string]string, ofImage []string) []string {
	env := append(make(environment, 0, 24),
		"PATH="+isolation.DefaultPath, "HOME="+isolation.WorkDir, "SHELL=/bin/sh", "LANG=C.UTF-8", "TMPDIR="+isolation.TempDir)
	env.set("USER", a.host.Account().Name)
	if p := t.person; p != nil {
		env = append(env, "USER="+p.Name, "LOGNAME="+p.Name, "HOME="+p.Home)
	}
	env.setAll(a.settings.Load().Env)
	env = append(env, ofImage...)
	env.setAll(t.assignment.GetSecretEnv())
	env.setAll(t.stage().GetEnv())
	env.setAll(item)
	env = env.withThreads(t.note.Size.CPU)

	env.setNumber("RUNG_JOB", t.id.GetJob())
	env.set("RUNG_STAGE", t.stage().GetName())
	env.setNumber("RUNG_INDEX", uint64(t.id.GetIndex()))
	env.setNumber("RUNG_COUNT", uint64(t.stage().GetCount()))
	env.setNumber("RUNG_ATTEMPT", uint64(t.order.GetNumber()))
	env.set("RUNG_NODE", a.name)
	env = append(env, "RUNG_IN="+isolation.InDir, "RUNG_OUT="+isolation.OutDir)
	if t.resumes {
		env.set("RUNG_PREVIOUS", isolation.TaskDir+"/"+isolation.PreviousName)
	}
	if t.note.JobDir.Key != "" {
		env.set("RUNG_JOB_DIR", isolation.JobDir)
	}
	if t.assignment.GetKind() == api.StageKind_STAGE_KIND_CLEANUP {
		env.set("RUNG_OUTCOME", t.assignment.GetOutcome().Word())
	}
	env.setCooperation(t.assignment, t.order, t.token(), a.address)
	return env
}

// setCooperation adds what tasks need to find and trust each other, where the RM gave it.
func (e *environment) setCooperation(assignment *api.Assignment, order *api.Order, token, address string) {
	before := len(*e)
	if token != "" {
		e.set("RUNG_TOKEN", token)
		e.set("PATH", isolation.SharedDir+"/bin:"+e.path())
	}
	if secret := assignment.GetSecret(); secret != "" {
		e.set("RUNG_SECRET", secret)
	}
	if ports := order.GetPorts(); len(ports) > 0 {
		e.set("RUNG_PORTS", joinPorts(ports))
		e.set("RUNG_PORT", joinPorts(ports[:1]))
	}
	if peers := assignment.GetPeers(); len(peers) > 0 {
		e.set("RUNG_PEERS", joinPeers(peers))
		e.set("RUNG_HOSTS_FILE", isolation.WorkDir+"/"+hostsFile)
	}
	if len(*e) > before {
		e.set("RUNG_HOST", address)
	}
}

func joinPorts(ports []uint32) string {
	words := make([]string, len(ports))
	for i, port := range ports {
		words[i] = strconv.Itoa(int(port))
	}
	return strings.Join(words, ",")
}

func joinPeers(peers []*api.Peer) string {
	words := make([]string, len(peers))
	for i, peer := range peers {
		words[i] = peer.GetAddress()
		if ports := peer.GetPorts(); len(ports) > 0 {
			words[i] = net.JoinHostPort(peer.GetAddress(), joinPorts(ports[:1]))
		}
	}
	return strings.Join(words, ",")
}

// hosts gives a line for each member of a gang: its alias, its address and its ports.
func hosts(job uint64, peers []*api.Peer) []byte {
	var text []byte
	for i, peer := range peers {
		line := fmt.Sprintf("j%d-t%d %s %s", job, i, peer.GetAddress(), joinPorts(peer.GetPorts()))
		text = append(text, strings.TrimSpace(line)+"\n"...)
	}
	return text
}

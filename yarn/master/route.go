package master

import (
	"strings"

	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
)

// A master starts a container by dialling the host and port in its node's id, and that call must reach the sidecar.
// Hadoop parses the host as part of a URI. Given ADDRESS@127.0.0.1, it takes ADDRESS for a user's name, and dials
// loopback. The call's token then says which node is meant.
const viaHost = "@127.0.0.1"

// MapReduce needs the real host, since it chooses a container's map by comparing that with the hosts of the blocks.
// So its master dials through a proxy in the sidecar, which takes any address with this port to mean the sidecar.
const viaProxy = 1

func (a *attempt) nodeID(g *grant) *hadooppb.NodeId {
	if a.usesProxy() {
		return &hadooppb.NodeId{Host: &g.host, Port: new(int32(viaProxy))}
	}
	return &hadooppb.NodeId{Host: new(g.address + viaHost), Port: &a.host.port}
}

func (a *attempt) usesProxy() bool {
	return app.IsMapReduce(a.manifest.Submission) && !a.manifest.Submission.GetUnmanagedAm()
}

// realHost returns the host that a master means by a name, which it may have taken from a node's id.
func realHost(name string) string { return strings.TrimSuffix(name, viaHost) }

// restoreAddress gives a launch its node's real address, since masters tell a container its host by the node's id.
func restoreAddress(launch *hadooppb.ContainerLaunchContext, address string) {
	for i, word := range launch.GetCommand() {
		launch.Command[i] = strings.ReplaceAll(word, address+viaHost, address)
	}
	for _, variable := range launch.GetEnvironment() {
		variable.Value = new(strings.ReplaceAll(variable.GetValue(), address+viaHost, address))
	}
}

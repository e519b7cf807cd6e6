package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/isolation"
	"github.com/rung/rung/isolation/gangnet"
)

// tryGuard finds out whether the node can take gangs.
func (a *Agent) tryGuard() {
	if a.opened.OpenGangPorts {
		return
	}
	if err := gangnet.Try(); err != nil {
		a.cannotGuard = fmt.Errorf("this node takes no gang, because it cannot keep other jobs from a gang's ports: %w", err)
	}
}

// missingFeatures are those of this release that the host does not allow.
func (a *Agent) missingFeatures() []string {
	if a.cannotGuard != nil {
		return []string{api.FeatureGangPorts}
	}
	return nil
}

func (a *Agent) networkChecks() []health.Check {
	return []health.Check{{
		Code: "gang_ports", WarnOnly: true, Every: time.Second,
		Probe: func(context.Context) error { return errors.Join(a.cannotGuard, a.host.MendGangRules()) },
		Advice: "It needs Linux 5.15 or later, the modules nft_socket, nft_fib_inet and nft_reject_inet, and a mount of cgroup2. " +
			"Restart the agent once it has them. Where all users trust each other, set `open_gang_ports: true` on every node instead.",
	}, {
		Code: socketsCheck, WarnOnly: true, Every: time.Hour,
		Probe: func(context.Context) error {
			if !isolation.ScopesAbstractSockets() {
				return errors.New("this kernel cannot keep a task from another's abstract unix sockets")
			}
			return nil
		},
		Advice: "It needs Linux 6.12 or later, with landlock in the kernel's lsm= list. Tasks run meanwhile.",
	}}
}

// admitMaster lets a master connect to the gangs that it may add. YARN's masters add none.
func (a *Agent) admitMaster(t *attempt, spec *isolation.Spec) {
	if t.stage().GetMaster() && !slices.Contains(spec.Argv, api.YARNMaster) && !a.opened.OpenGangPorts && a.cannotGuard == nil {
		spec.Gang = &gangnet.Gang{Stamp: gangnet.StampOf(t.assignment.GetSecret()), Open: true}
	}
}

// addGang has the ports of a gang's member guarded.
func (a *Agent) addGang(t *attempt, spec *isolation.Spec) error {
	if !t.stage().HasPrivatePorts() || a.opened.OpenGangPorts {
		return nil
	}
	if a.cannotGuard != nil {
		return a.cannotGuard
	}
	spec.Gang = &gangnet.Gang{Stamp: gangnet.StampOf(t.assignment.GetSecret()), Ports: shortPorts(t.order.GetPorts())}
	peers := t.assignment.GetPeers()
	addresses := resolvePeers(t.ctx, peers)
	for _, peer := range peers {
		for _, address := range addresses[peer.GetAddress()] {
			spec.Gang.Peers = append(spec.Gang.Peers, gangnet.Peer{Address: address.Unmap(), Ports: shortPorts(peer.GetPorts())})
		}
	}
	return nil
}

// resolvePeers gives no address for a name that cannot be found. That opens no port, and a gang need not use the name.
func resolvePeers(ctx context.Context, peers []*api.Peer) map[string][]netip.Addr {
	const patience, atOnce = 10 * time.Second, 32
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var (
		lookups errgroup.Group
		mu      sync.Mutex
	)
	lookups.SetLimit(atOnce)
	asked, found := map[string]bool{}, map[string][]netip.Addr{}
	for _, peer := range peers {
		if host := peer.GetAddress(); !asked[host] {
			asked[host] = true
			lookups.Go(func() error {
				addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
				mu.Lock()
				defer mu.Unlock()
				found[host] = addresses
				return nil
			})
		}
	}
	_ = lookups.Wait() // None fails.
	return found
}

func shortPorts(ports []uint32) []uint16 {
	short := make([]uint16, len(ports))
	for i, port := range ports {
		short[i] = uint16(port)
	}
	return short
}

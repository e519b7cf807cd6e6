package gangnet

import (
	"encoding/binary"
	"fmt"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// guardUDP covers only the ports that were allotted, since a datagram has no room for a stamp. They take datagrams only
// from members' hosts, and there only members may send to them.
//
// Several agents may share a network, each with its own table. So a member's datagram carries its stamp from one hook
// to the next, as its priority. Its mark would not do: the host's routes may depend on that.
func (b *batch) guardUDP(members []Member) {
	claim, leaving := b.hook("udp_claim", nftables.ChainHookOutput, 0), b.hook("udp_out", nftables.ChainHookOutput, 1)
	arriving := b.hook("udp_in", nftables.ChainHookInput, 0)
	for _, chain := range []*nftables.Chain{claim, leaving, arriving} {
		b.rule(chain, isNot(meta(expr.MetaKeyL4PROTO), unix.IPPROTO_UDP), then(expr.VerdictAccept))
	}
	b.rule(leaving, sentByRoot(), then(expr.VerdictAccept))
	b.rule(arriving, cameFromHost(), then(expr.VerdictAccept))
	for _, member := range members {
		if len(member.Ports) > 0 {
			setPriority := clause{&expr.Meta{Key: expr.MetaKeyPRIORITY, SourceRegister: true, Register: register}}
			b.rule(claim, member.ownsSocket(), constant(native(uint32(member.Stamp))), setPriority, then(expr.VerdictAccept))
		}
	}
	for stamp, gang := range gangsOf(members) {
		if len(gang.Ports) > 0 {
			b.guardDatagrams(leaving, arriving, stamp, gang)
		}
	}
}

func (b *batch) guardDatagrams(leaving, arriving *nftables.Chain, stamp Stamp, gang Gang) {
	name := fmt.Sprintf("gang_%x_", stamp)
	var ports [][]byte
	for _, port := range gang.Ports {
		ports = append(ports, binary.BigEndian.AppendUint16(nil, port))
	}
	toOwnPort := in(loadPort(register), b.set(name+"ports", nftables.TypeInetService, ports))
	byOthers := isNot(meta(expr.MetaKeyPRIORITY), native(uint32(stamp))...)
	b.rule(leaving, byOthers, staysOnHost(), toOwnPort, then(expr.VerdictDrop))
	for _, f := range families {
		endpoints := b.set(name+"endpoints_"+f.name, nftables.MustConcatSetType(f.kind, nftables.TypeInetService), f.endpoints(gang.Peers))
		b.rule(leaving, byOthers, f.load(f.destination), in(loadPort(f.afterAddress), endpoints), then(expr.VerdictDrop))
		// The sender's host guards only the address that the gang knows, so no other of this host's may be used.
		hosts := b.set(name+"hosts_"+f.name, f.kind, f.addresses(gang.Peers))
		b.rule(arriving, toOwnPort, in(f.load(f.source), hosts), in(f.load(f.destination), hosts), then(expr.VerdictAccept))
	}
	b.rule(arriving, toOwnPort, clause{&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH}})
}

// loadPort loads the destination's.
func loadPort(into uint32) clause {
	return clause{&expr.Payload{DestRegister: into, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2}}
}

// endpoints lists each address and port. Each part of a key is padded to four bytes.
func (f family) endpoints(peers []Peer) (keys [][]byte) {
	for _, peer := range peers {
		if f.has(peer.Address) {
			for _, port := range peer.Ports {
				keys = append(keys, append(binary.BigEndian.AppendUint16(peer.Address.AsSlice(), port), 0, 0))
			}
		}
	}
	return keys
}

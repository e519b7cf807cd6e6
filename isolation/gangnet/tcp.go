package gangnet

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// Places in a TCP header. The stamp is the acknowledgment number of a SYN, which TCP ignores, and which only a process
// with a raw socket could set.
const (
	stampOffset    = 8
	flagsOffset    = 13
	checksumOffset = 16
	syn, ack       = 0x02, 0x10
)

const refuseChain = "refuse"

// privateNetworks may hold further addresses of a peer, of which MPI uses all.
var privateNetworks = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("fc00::/7"),
}

func (s Stamp) bytes() []byte { return binary.BigEndian.AppendUint32(nil, uint32(s)) }

func (b *batch) guardTCP(members []Member, subnets []netip.Prefix) {
	b.stampConnections(members, slices.Concat(privateNetworks, subnets))
	b.judgeConnections(members)
}

// stampConnections stamps those that could lead to a peer. One to the internet is left as it is.
func (b *batch) stampConnections(members []Member, near []netip.Prefix) {
	stamp := b.chain("stamp")
	for _, member := range members {
		b.rule(stamp, member.ownsSocket(), writeStamp(member.Stamp), then(expr.VerdictAccept))
	}
	opening := b.chain("opening")
	b.rule(opening, staysOnHost(), sentByRoot(), writeStamp(rootStamp), then(expr.VerdictAccept))
	b.rule(opening, staysOnHost(), goTo(stamp))
	var peers []Peer
	for _, gang := range gangsOf(members) {
		peers = append(peers, gang.Peers...)
	}
	for _, f := range families {
		b.rule(opening, in(f.load(f.destination), b.set("peers_"+f.name, f.kind, f.addresses(peers))), goTo(stamp))
		for _, network := range near {
			if address := network.Addr(); f.has(address) {
				mask := net.CIDRMask(network.Bits(), address.BitLen())
				b.rule(opening, is(masked(f.load(f.destination), mask...), address.AsSlice()...), goTo(stamp))
			}
		}
	}
	b.rule(b.hook("tcp_out", nftables.ChainHookOutput, 0), opensConnection(), goTo(opening))
}

// judgeConnections refuses those for a member's listener that lack its stamp.
//
// The kernel looks for a socket by both ends of the packet. It would find an earlier connection between them that is in
// TIME_WAIT, which has no cgroup, and TCP would then hand the packet on to the listener. So the sender's address is
// disguised during the search. That is done at prerouting, since by input the kernel may have chosen the socket.
func (b *batch) judgeConnections(members []Member) {
	refuse := b.chain(refuseChain)
	b.toggleDisguise(refuse)
	b.rule(refuse, is(meta(expr.MetaKeyL4PROTO), unix.IPPROTO_TCP), clause{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}})

	judge := b.chain("judge")
	b.rule(judge, cameFromHost(), is(readStamp(), rootStamp.bytes()...), then(expr.VerdictAccept))
	b.toggleDisguise(judge)
	for _, member := range members {
		if !member.Open {
			b.rule(judge, isNot(readStamp(), member.Stamp.bytes()...), member.ownsSocket(), goTo(refuse))
		}
	}
	b.toggleDisguise(judge)

	forThisHost := is(clause{&expr.Fib{Register: register, FlagDADDR: true, ResultADDRTYPE: true}}, native(unix.RTN_LOCAL)...)
	// This comes after any change of the destination by the host's own rules.
	b.rule(b.hook("tcp_in", nftables.ChainHookPrerouting, 200), opensConnection(), forThisHost, goTo(judge))
}

// toggleDisguise inverts each bit of the source address.
func (b *batch) toggleDisguise(chain *nftables.Chain) {
	for _, f := range families {
		ones := bytes.Repeat([]byte{0xff}, int(f.size))
		b.rule(chain, f.load(f.source), clause{
			&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: f.size, Mask: ones, Xor: ones},
			&expr.Payload{OperationType: expr.PayloadWrite, SourceRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: f.source, Len: f.size},
		})
	}
}

func opensConnection() clause {
	flags := masked(load(expr.PayloadBaseTransportHeader, flagsOffset, 1), syn|ack)
	return append(is(meta(expr.MetaKeyL4PROTO), unix.IPPROTO_TCP), is(flags, syn)...)
}

func readStamp() clause { return load(expr.PayloadBaseTransportHeader, stampOffset, 4) }

func writeStamp(stamp Stamp) clause {
	return append(constant(stamp.bytes()), &expr.Payload{
		OperationType: expr.PayloadWrite, SourceRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: stampOffset, Len: 4,
		CsumType: expr.CsumTypeInet, CsumOffset: checksumOffset,
	})
}

package gangnet

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// batch collects a transaction.
type batch struct {
	conn  *nftables.Conn
	table *nftables.Table
	err   error
}

// A clause is a part of a rule. One that does not match ends the rule.
type clause = []expr.Any

// register holds whatever a clause loads. It has room for an IPv6 address.
const register = unix.NFT_REG_1

func (b *batch) chain(name string) *nftables.Chain {
	return b.conn.AddChain(&nftables.Chain{Table: b.table, Name: name})
}

// hook adds a chain that the kernel calls. What it lets pass still meets the host's own rules.
func (b *batch) hook(name string, hook *nftables.ChainHook, priority nftables.ChainPriority) *nftables.Chain {
	return b.conn.AddChain(&nftables.Chain{Table: b.table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: &priority})
}

func (b *batch) rule(chain *nftables.Chain, clauses ...clause) {
	b.conn.AddRule(&nftables.Rule{Table: b.table, Chain: chain, Exprs: slices.Concat(clauses...)})
}

func (b *batch) set(name string, kind nftables.SetDatatype, keys [][]byte) *nftables.Set {
	// The length of a netlink attribute has 16 bits.
	const keysInAMessage = 1000
	set := &nftables.Set{Table: b.table, Name: name, KeyType: kind}
	b.err = errors.Join(b.err, b.conn.AddSet(set, nil))
	for some := range slices.Chunk(keys, keysInAMessage) {
		elements := make([]nftables.SetElement, len(some))
		for i, key := range some {
			elements[i].Key = key
		}
		b.err = errors.Join(b.err, b.conn.SetAddElements(set, elements))
	}
	return set
}

// family is what differs between IPv4 and IPv6.
type family struct {
	name                      string
	protocol                  byte
	source, destination, size uint32
	kind                      nftables.SetDatatype
	// afterAddress is the register that follows an address, in a key of two parts.
	afterAddress uint32
}

var families = []family{
	{"ip", unix.NFPROTO_IPV4, 12, 16, 4, nftables.TypeIPAddr, unix.NFT_REG32_01},
	{"ip6", unix.NFPROTO_IPV6, 8, 24, 16, nftables.TypeIP6Addr, unix.NFT_REG_2},
}

func (f family) has(address netip.Addr) bool { return address.BitLen() == 8*int(f.size) }

func (f family) matches() clause { return is(meta(expr.MetaKeyNFPROTO), f.protocol) }

func (f family) load(offset uint32) clause {
	return append(f.matches(), load(expr.PayloadBaseNetworkHeader, offset, f.size)...)
}

// addresses lists those of the peers that are in this family.
func (f family) addresses(peers []Peer) (keys [][]byte) {
	seen := map[netip.Addr]bool{}
	for _, peer := range peers {
		if f.has(peer.Address) && !seen[peer.Address] {
			seen[peer.Address], keys = true, append(keys, peer.Address.AsSlice())
		}
	}
	return keys
}

func load(base expr.PayloadBase, offset, size uint32) clause {
	return clause{&expr.Payload{DestRegister: register, Base: base, Offset: offset, Len: size}}
}

func meta(key expr.MetaKey) clause { return clause{&expr.Meta{Key: key, Register: register}} }

func constant(value []byte) clause { return clause{&expr.Immediate{Register: register, Data: value}} }

func is(loaded clause, value ...byte) clause {
	return append(loaded, &expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: value})
}

func isNot(loaded clause, value ...byte) clause {
	return append(loaded, &expr.Cmp{Op: expr.CmpOpNeq, Register: register, Data: value})
}

func masked(loaded clause, mask ...byte) clause {
	return append(loaded, &expr.Bitwise{SourceRegister: register, DestRegister: register, Len: uint32(len(mask)), Mask: mask, Xor: make([]byte, len(mask))})
}

func in(loaded clause, set *nftables.Set) clause {
	return append(loaded, &expr.Lookup{SourceRegister: register, SetName: set.Name, SetID: set.ID})
}

func then(action expr.VerdictKind) clause { return clause{&expr.Verdict{Kind: action}} }

func goTo(chain *nftables.Chain) clause {
	return clause{&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain.Name}}
}

func native(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

// loopback is the index of that interface in every network namespace.
const loopback = 1

func staysOnHost() clause { return is(meta(expr.MetaKeyOIF), native(loopback)...) }

func cameFromHost() clause { return is(meta(expr.MetaKeyIIF), native(loopback)...) }

func sentByRoot() clause { return is(meta(expr.MetaKeySKUID), native(0)...) }

// ownsSocket matches a packet that the member sends, or one that arrives for a socket of its own.
func (m Member) ownsSocket() clause {
	group := clause{&expr.Socket{Key: expr.SocketKeyCgroupv2, Level: m.Group.Level, Register: register}}
	return is(group, binary.NativeEndian.AppendUint64(nil, m.Group.ID)...)
}

// gangsOf merges the members that have one stamp.
func gangsOf(members []Member) map[Stamp]Gang {
	gangs := map[Stamp]Gang{}
	for _, member := range members {
		gang := gangs[member.Stamp]
		gang.Ports = append(gang.Ports, member.Ports...)
		// Members of one gang have the same peers, but a job may have several gangs.
		if last := gang.Peers[max(0, len(gang.Peers)-len(member.Peers)):]; !slices.EqualFunc(last, member.Peers, Peer.equal) {
			gang.Peers = append(gang.Peers, member.Peers...)
		}
		gangs[member.Stamp] = gang
	}
	return gangs
}

func (p Peer) equal(other Peer) bool {
	return p.Address == other.Address && slices.Equal(p.Ports, other.Ports)
}

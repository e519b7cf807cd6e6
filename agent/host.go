package agent

import (
	"fmt"
	"net"
	"runtime"
	"time"

	"github.com/shirou/gopsutil/v3/mem"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/rmconn"
)

func hostSize() (resource.Room, error) {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return resource.Room{}, err
	}
	return resource.Room{CPU: resource.Millicores(runtime.NumCPU()) * resource.Core, Memory: resource.Bytes(memory.Total)}, nil
}

// roomOn is the room for work on a host of the given size. Memory that work holds cannot be taken back, so the reserve's
// is set aside. CPU can, by weight, so work gets every core.
func (c Config) roomOn(host resource.Room) (resource.Room, error) {
	headroom := max(resource.GiB, host.Memory/20)
	spare := host.Sub(resource.Room{Memory: c.Reserve.Memory + headroom})
	spare.Memory -= spare.Memory % resource.MiB
	if c.Memory == 0 && spare.Memory < minMemory {
		return resource.Room{}, fmt.Errorf("this host has %s of memory, which leaves no room for work beside the cleanup reserve (%s) and %s for the system; "+
			"give --memory, or a smaller `reserve.memory`", host.Memory, c.Reserve.Memory, headroom)
	}
	return resource.Room{CPU: c.CPU, Memory: c.Memory}.Or(spare), nil
}

// ownAddress is this host's address on the way to an RM, or else its first that others could reach.
// Its name would not do: many hosts resolve their own to loopback.
func ownAddress(rms []*rm) string {
	for _, rm := range rms {
		if rmconn.IsSocket(rm.address) {
			continue
		}
		// Connecting a UDP socket picks a route, and sends nothing.
		if conn, err := net.DialTimeout("udp", rm.address, time.Second); err == nil {
			local, _ := conn.LocalAddr().(*net.UDPAddr)
			if conn.Close() == nil && local != nil && local.IP.IsGlobalUnicast() {
				return local.IP.String()
			}
		}
	}
	return rmconn.HostAddress()
}

func (r Reserve) room() resource.Room { return resource.Room{CPU: r.CPU, Memory: r.Memory} }

package rmlite

import (
	"context"
	"time"
)

// watchRMs keeps the list of the RMs that are alive, for nodes and logins that joined before some of them started.
// One that did not know the next leader would be lost.
func (rm *RM) watchRMs(ctx context.Context) {
	for rm.backing.shared {
		if addresses, err := rm.tcpAddresses(ctx); err == nil && len(addresses) > 1 {
			rm.alive.Store(&addresses)
			if p := rm.role.Load().parts; p != nil {
				p.Links.TellRMs(addresses)
			}
		}
		select {
		case <-time.After(2 * time.Second):
		case <-ctx.Done():
			return
		}
	}
}

// aliveRMs is the last list of several that watchRMs found, or nil.
func (rm *RM) aliveRMs() []string {
	if addresses := rm.alive.Load(); addresses != nil {
		return *addresses
	}
	return nil
}

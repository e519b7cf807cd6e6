package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"

	"github.com/rung/rung/internal/testenv"
)

// StartRMs starts RMs named rm1, rm2 and so on that share an etcd and a directory of blobs, and makes their sockets
// the cluster's address. Each reaches etcd through a Wire of its own.
func (c *Cluster) StartRMs(n int, etcd testenv.EtcdCluster, config string) map[*Daemon]*Wire {
	c.T.Helper()
	wires := map[*Daemon]*Wire{}
	var sockets []string
	for i := range n {
		wire := &Wire{}
		wire.mended = sync.NewCond(&wire.mu)
		c.T.Cleanup(wire.Mend)
		var urls []string
		for _, member := range etcd {
			urls = append(urls, "http://"+c.carry(wire, strings.TrimPrefix(member.URL, "http://")))
		}
		rm := c.NewRM(fmt.Sprint("rm", i+1), config, "--etcd", strings.Join(urls, ","), "--blobs", filepath.Join(c.Dir, "blobs")).Start()
		c.WaitRM(rm)
		wires[rm], sockets = wire, append(sockets, rm.Socket())
	}
	c.Addr = strings.Join(sockets, ",")
	return wires
}

// Leader waits until some RM leads with an epoch above one, and returns it and its epoch.
func (c *Cluster) Leader(after uint64) (leader *Daemon, epoch uint64) {
	c.T.Helper()
	testenv.Eventually(c.T, "an RM to lead", func() bool {
		var rms []struct {
			Name   string
			Leader bool
			Epoch  uint64
		}
		if result := c.Rung("cluster", "--json"); result.Code == 0 {
			c.check(json.Unmarshal([]byte(result.Stdout), &rms))
		}
		for _, rm := range rms {
			if rm.Leader && rm.Epoch > after {
				leader, epoch = c.Daemon(rm.Name), rm.Epoch
			}
		}
		return leader != nil
	})
	return leader, epoch
}

// Wire carries TCP connections. While it is cut it holds their bytes back and closes nothing, as a broken network does.
type Wire struct {
	mu     sync.Mutex
	mended *sync.Cond
	cut    bool
}

// Cut stops the wire.
func (w *Wire) Cut() { w.set(true) }

// Mend lets through all that was held back.
func (w *Wire) Mend() { w.set(false) }

func (w *Wire) set(cut bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cut = cut
	w.mended.Broadcast()
}

type wireEnd struct {
	io.Writer
	wire *Wire
}

func (e wireEnd) Write(p []byte) (int, error) {
	e.wire.mu.Lock()
	for e.wire.cut {
		e.wire.mended.Wait()
	}
	e.wire.mu.Unlock()
	return e.Writer.Write(p)
}

// carry returns an address whose connections go over a wire to another.
func (c *Cluster) carry(wire *Wire, to string) string {
	listener, err := net.Listen("tcp", FreeAddress(c.T))
	c.check(err)
	c.T.Cleanup(func() { c.check(listener.Close()) })
	pump := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(wireEnd{to, wire}, from) // Either side may be killed.
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				_ = near.Close()
				continue
			}
			go pump(far, near)
			go pump(near, far)
		}
	}()
	return listener.Addr().String()
}

package pid1

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/isolation/internal/hostfs"
	"github.com/rung/rung/isolation/internal/wire"
)

// serverPatience bounds what a dead file server costs a task that does not mount it.
const serverPatience = 3 * time.Second

type linkReader func(name string) (hostfs.Link, error)

// judge works out which of the host's paths the job's rules close.
func (m *mirror) judge(look linkReader) error {
	sb := m.sandbox
	if len(sb.view.Rules) == 0 {
		return nil
	}
	return m.onHost(func() error {
		m.access = m.table.Judge(sb.view.Rules, sb.Account.SharedUID(), look)
		return nil
	})
}

// keepClosed covers the closed paths that the host makes or replaces while a task runs. It has to look, because no
// event tells of a change on a file server. A long list of rules is looked at less often.
func (m *mirror) keepClosed() {
	gap := max(time.Second, time.Duration(len(m.sandbox.view.Rules))*10*time.Millisecond)
	for complained := false; ; {
		select {
		case <-time.After(gap):
		case <-m.closed:
			return
		}
		err := m.do(m.judgeAgain)
		if !complained {
			complain("cover a closed path", err)
		}
		complained = err != nil
	}
}

// judgeAgain also comes before each command, since the host may have made or replaced a closed path since the last look.
func (m *mirror) judgeAgain() error {
	hung, before := maps.Clone(m.hung), m.access
	if err := m.judge(m.readLinkInTime(hung)); err != nil {
		return err
	}
	if len(hung) > len(m.hung) {
		// A server has died since. The covers on it are in place, and a task may be waiting for its return.
		m.access = before
		return nil
	}
	return m.coverAgain()
}

func (m *mirror) readLink(name string) (link hostfs.Link, err error) {
	if m.hung[m.table.Holder(name)] {
		return link, unix.ETIMEDOUT
	}
	err = m.sandbox.asEither(func() (err error) {
		link, err = hostfs.ReadLink(name)
		return err
	})
	return link, err
}

// readLinkInTime gives up on a file system that the job does not mount, and adds it to hung.
func (m *mirror) readLinkInTime(hung map[hostfs.Mount]bool) linkReader {
	return func(name string) (hostfs.Link, error) {
		holder := m.table.Holder(name)
		needed := slices.ContainsFunc(m.sandbox.view.Mounts, func(mount wire.Mount) bool {
			return paths.Within(holder.Point, mount.Path) || m.table.Holder(mount.Path) == holder
		})
		if hung[holder] || holder.MayHang() && !needed && !m.answers(holder, name) {
			hung[holder] = true
			return hostfs.Link{}, unix.ETIMEDOUT
		}
		return m.readLink(name)
	}
}

// answers reports whether a mount's server answers a look at a name. A look that hangs holds a thread, so a server
// gets no second one until it has answered the first.
func (m *mirror) answers(holder hostfs.Mount, name string) bool {
	if earlier := m.asked[holder]; earlier != nil && len(earlier) == 0 {
		return false
	}
	answer := make(chan struct{}, 1)
	go func() {
		_ = m.sandbox.asAccount(func() error { return unix.Lstat(name, &unix.Stat_t{}) }) // An error is an answer too.
		answer <- struct{}{}
	}()
	select {
	case <-answer:
		return true
	case <-time.After(serverPatience):
		m.asked[holder] = answer
		return false
	}
}

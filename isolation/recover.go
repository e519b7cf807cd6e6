package isolation

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/isolation/internal/wire"
)

// Recovery is what Open found from before a restart.
type Recovery struct {
	// Attempts holds all that were not forgotten, but for those that are known never to have started.
	// Done is already closed for those that ended or were lost.
	Attempts []*Attempt
	damaged  []damagedRecord
}

// damagedRecord is a record that could not be read. Whatever ran under it has been ended.
type damagedRecord struct {
	Key string
	// Path is where the record was set aside.
	Path string
	Err  error
}

// greetingWait bounds how long Open waits for inits to say what they hold. A silent one is taken to be running.
const greetingWait = 5 * time.Second

// recover adopts, reports or removes everything that an earlier agent left.
func (h *Host) recover() (Recovery, error) {
	var hadNode bool
	err := h.findPlaced()
	if err != nil {
		return Recovery{}, err
	}
	if h.guard, err = h.dirs.openGuard(); err != nil {
		return Recovery{}, err
	}
	if h.node, hadNode, err = h.dirs.loadNode(h.boot); err != nil {
		return Recovery{}, err
	}
	if !hadNode {
		if err := h.makeNode(false); err != nil {
			return Recovery{}, err
		}
	}
	recovery, err := h.readRecords()
	if err != nil {
		return Recovery{}, err
	}
	if recovery.Attempts, err = h.adopt(recovery.Attempts); err != nil {
		return Recovery{}, err
	}
	if err := h.sweep(recovery.Attempts); err != nil {
		return Recovery{}, err
	}
	h.inherited = slices.DeleteFunc(slices.Clone(recovery.Attempts), (*Attempt).ended)
	if hadNode {
		if err := h.makeNode(len(h.inherited) > 0 || clearGroup(h.node.Group) != nil); err != nil {
			return Recovery{}, err
		}
	}
	for _, a := range slices.Clone(h.inherited) {
		h.tasks.Go(func() {
			select {
			case <-a.done:
				h.warn("limit the node's room", h.limitRoom())
			case <-h.closed:
			}
		})
	}
	return recovery, h.limitRoom()
}

func (h *Host) readRecords() (recovery Recovery, err error) {
	files, err := os.ReadDir(h.dirs.records())
	if err != nil {
		return recovery, err
	}
	for _, file := range files {
		key := file.Name()
		if strings.HasPrefix(key, probePrefix) {
			h.warn("remove an unused record", removeTree(h.dirs.record(key)))
			continue
		}
		record, entries, err := wire.ReadRecord(h.dirs.record(key))
		if errors.Is(err, wire.ErrNewer) {
			return recovery, err
		} else if err != nil {
			recovery.damaged = append(recovery.damaged, damagedRecord{Key: key, Path: filepath.Join(h.dirs.damaged(), key), Err: err})
			continue
		}
		a := h.newAttempt(key, record)
		a.released, a.overDisk, a.overQuota = entries.Released, entries.OverDisk, entries.OverQuota
		if record.Boot != h.boot {
			// Even a saved outcome is void: the logs and output behind it may not have reached the disk.
			a.finish(a.unknownEnd(wire.Lost, "lost when its node rebooted"))
		} else if result := entries.Result; result != nil {
			// The sandbox of a success that keeps no output may have gone on to another attempt.
			if !a.released && (result.Output || result.Status != 0) {
				a.judgeQuota(*result)
			}
			a.finish(*result)
		}
		recovery.Attempts = append(recovery.Attempts, a)
	}
	// Only now is it known that no newer Rung has been here.
	if len(recovery.damaged) > 0 && h.cfg.NoteDamage != nil {
		if err := h.cfg.NoteDamage(); err != nil {
			return recovery, fmt.Errorf("note that a record is damaged: %w", err)
		}
	}
	for _, damaged := range recovery.damaged {
		h.setAside(damaged)
	}
	return recovery, nil
}

func (h *Host) setAside(d damagedRecord) {
	h.warn("set a record aside", errors.Join(os.MkdirAll(h.dirs.damaged(), 0o700), os.Rename(h.dirs.record(d.Key), d.Path)))
	h.cfg.Log.Warn("a damaged record was set aside, and its attempt ended", "attempt", d.Key, "path", d.Path, "err", d.Err)
}

// adopt connects to the init of each attempt with no outcome, and returns the attempts that ever started.
func (h *Host) adopt(attempts []*Attempt) ([]*Attempt, error) {
	awaited := map[*Attempt]<-chan struct{}{}
	for _, a := range attempts {
		if !a.ended() {
			a.heard = make(chan struct{})
			awaited[a] = a.heard
			if err := h.reconnect(a); err != nil {
				return nil, err
			}
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), greetingWait)
	defer cancel()
	return slices.DeleteFunc(attempts, func(a *Attempt) bool {
		heard, ok := awaited[a]
		if !ok {
			return false
		}
		select {
		case <-heard:
		case <-ctx.Done():
		case <-a.done:
		}
		if !a.ended() || !a.neverStarted() {
			return false
		}
		if _, entries, err := wire.ReadRecord(h.dirs.record(a.Key)); err != nil || entries.Result != nil {
			return false
		}
		h.warn("remove an unused record", a.removeRecord())
		return true
	}), nil
}

func (h *Host) reconnect(a *Attempt) error {
	sb := &sandbox{host: h, id: a.record.Sandbox, attempt: a}
	var found bool
	if sb.process, found = findInit(sb.dir(), h.boot); found {
		var err error
		if sb.conn, err = wire.Dial(sb.dir(), wire.Hello{}); err == nil {
			a.sandbox = sb
			sb.holdAnchor()
			a.watchTimeLimit()
			sb.run()
			return nil
		}
		// An init that does not listen is exiting. Any other error is this agent's own, and no reason to end a task.
		if !wire.Unreachable(err) {
			sb.process.close()
			return err
		}
		h.warn("end a sandbox", sb.process.end())
	}
	if _, entries, err := wire.ReadRecord(h.dirs.record(a.Key)); err == nil && entries.Result != nil {
		a.finish(*entries.Result)
	} else {
		a.finish(a.unknownEnd(wire.Lost, "lost: its init process was killed while the node's agent was down"))
	}
	return nil
}

// sweep ends every init that runs no known attempt, and removes its sandbox unless that holds an output.
func (h *Host) sweep(attempts []*Attempt) error {
	adopted, hasOutput := map[string]bool{}, map[string]bool{}
	for _, a := range attempts {
		if a.sandbox != nil {
			adopted[a.record.Sandbox] = true
		} else if a.result.Output && !a.released {
			hasOutput[a.record.Sandbox] = true
		}
	}
	dirs, err := os.ReadDir(h.dirs.sandboxes())
	for _, dir := range dirs {
		id := dir.Name()
		if adopted[id] {
			continue
		}
		h.warn("end a sandbox", endStray(h.dirs.sandbox(id), h.boot))
		if !hasOutput[id] {
			h.tasks.Go(func() {
				// An init that was too new to be known may add one last file as it exits.
				if h.removeDirs(id) != nil {
					h.warn("remove a sandbox", h.removeDirs(id))
				}
			})
		}
	}
	// The groups are listed themselves, because a rebuild renames them before their sandbox's directory.
	for _, id := range slices.Concat(h.node.pool(false).Names(), h.node.pool(true).Names()) {
		if !adopted[id] {
			h.warn("remove a task's cgroup", h.clearGroups(id))
		}
	}
	h.warn("remove a gang's rules", dropMembers(h.guard, adopted))
	return err
}

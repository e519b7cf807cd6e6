package election

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// adminTimeout bounds Members and Failover.
const adminTimeout = 10 * time.Second

// living returns the roll, and the leases on it that are being renewed, in the
// order of their RMs' names.
func (e *Etcd) living(ctx context.Context) (r roll, leases []clientv3.LeaseID, err error) {
	err = persist(ctx, func(ctx context.Context) error {
		if err := e.refresh(ctx); err != nil {
			return err
		}
		s, _ := e.look()
		r, leases = s.roll, nil
		for lease := range r.members {
			silent, err := e.silent(ctx, lease)
			if err != nil {
				return err
			}
			if !silent {
				leases = append(leases, lease)
			}
		}
		return nil
	})
	if err != nil {
		return r, nil, fmt.Errorf("cannot list the RMs in etcd at %s: %w", strings.Join(e.client.Endpoints(), ","), err)
	}
	slices.SortFunc(leases, func(a, b clientv3.LeaseID) int {
		return cmp.Or(cmp.Compare(r.members[a].Name, r.members[b].Name), cmp.Compare(r.members[a].Address, r.members[b].Address))
	})
	return r, leases, nil
}

// Members lists the RMs that are alive.
func (e *Etcd) Members(ctx context.Context) ([]Member, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	r, leases, err := e.living(ctx)
	var members []Member
	for _, lease := range leases {
		members = append(members, r.member(lease))
	}
	return members, err
}

// Failover chooses the next leader, and waits until it leads. Choosing the
// present one does nothing. Once the choice is made, ctx no longer matters: it
// may well end with the caller's term.
func (e *Etcd) Failover(ctx context.Context, to string) error {
	listing, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	r, leases, err := e.living(listing)
	if err != nil {
		return err
	}
	next, err := choose(r, leases, to)
	if err != nil || r.member(next).Leader {
		return err
	}
	ctx, cancel = context.WithTimeout(e.life, adminTimeout)
	defer cancel()
	name := r.members[next].Name
	reply, err := e.client.Put(ctx, e.prefix+chosenKey, name, clientv3.WithLease(next))
	if err != nil {
		return fmt.Errorf("choosing %s in etcd: %w", name, err)
	}
	chosenAt := reply.Header.Revision
	s, _ := e.await(ctx, func(s state) bool {
		return s.revision >= chosenAt && (s.first == next || s.chosenAt != chosenAt)
	})
	if s.first == next {
		return nil
	}
	undo, cancel := context.WithTimeout(e.life, adminTimeout)
	defer cancel()
	return errors.Join(fmt.Errorf("%s did not take over: see its log, and `rung cluster` for who leads", name), e.unchoose(undo, chosenAt))
}

func choose(r roll, leases []clientv3.LeaseID, to string) (clientv3.LeaseID, error) {
	var all []string
	var fit []clientv3.LeaseID
	for _, lease := range leases {
		m := r.member(lease)
		all = append(all, fmt.Sprintf("%s (%s)", m.Name, m.Address))
		if to == "" && !m.Leader || to != "" && (to == m.Name || to == m.Address) {
			fit = append(fit, lease)
		}
	}
	switch {
	case len(fit) == 0 && to == "":
		return 0, errors.New("there is no standby to fail over to: start another RM with the same --etcd")
	case len(fit) == 0:
		return 0, fmt.Errorf("no RM that is alive is called %q; there are %s", to, strings.Join(all, ", "))
	case len(fit) > 1 && to != "":
		return 0, fmt.Errorf("several RMs answer to %q: give an address, or if one has just restarted, try again; there are %s", to, strings.Join(all, ", "))
	}
	return fit[0], nil
}

// unchoose withdraws the choice that was made at a revision, unless a later one stands.
func (e *Etcd) unchoose(ctx context.Context, chosenAt int64) error {
	key := e.prefix + chosenKey
	return persist(ctx, func(ctx context.Context) error {
		_, err := e.client.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", chosenAt)).Then(clientv3.OpDelete(key)).Commit()
		return err
	})
}

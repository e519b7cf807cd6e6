package store

import (
	"errors"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestEtcdIsCompactedOnlyIfNoOtherUsesItOrTheAdminAllows(t *testing.T) {
	r := newEtcdRig(t, 1)
	for name, c := range map[string]struct {
		other            string
		allowed          *bool
		compacts, warned bool
	}{
		"alone":            {other: "/rung/election", compacts: true},
		"a key before":     {other: "/registry/pods", warned: true},
		"a key after":      {other: "/rung2/store", warned: true},
		"shared, allowed":  {other: "/registry/pods", allowed: new(true), compacts: true},
		"alone, forbidden": {other: "/rung/election", allowed: new(false)},
	} {
		put, err := r.client.Put(t.Context(), c.other, "")
		check(t, err)
		s, err := openEtcd(t.Context(), r.client, "/rung/", r.guard, c.allowed, byHand)
		check(t, err)
		reclaimed, warning := s.Reclaim(t.Context()), s.CheckCompaction(t.Context())
		_, err = r.client.Get(t.Context(), c.other, clientv3.WithRev(put.Header.Revision))
		if errors.Is(err, rpctypes.ErrCompacted) != c.compacts || (reclaimed == nil) != c.compacts || (warning != nil) != c.warned {
			t.Errorf("%s: the old revision gives %v, reclaiming %v, and the check %v", name, err, reclaimed, warning)
		}
		check(t, s.Close())
		_, err = r.client.Delete(t.Context(), c.other)
		check(t, err)
	}
}

package store

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// PeekEtcd reads one key for an RM that does not lead, and writes nothing. It sees every commit that returned before
// it began. It reads the whole journal, so it suits only rare calls.
func PeekEtcd(ctx context.Context, client *clientv3.Client, prefix, key string) ([]byte, error) {
	// No such key is ever made, so this guard always holds.
	unguarded := Guard{Key: prefix + "store/unguarded"}
	b := &etcdBackend{link: etcdLink{client, unguarded}, root: prefix + "store/"}
	// The journal comes first, since an entry leaves it only after it has reached the records.
	active, err := replay(ctx, b)
	if err != nil {
		return nil, err
	}
	return (&Store{backend: b, active: active}).Get(ctx, key)
}

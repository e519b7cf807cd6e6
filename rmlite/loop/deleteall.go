package loop

import (
	"context"
	"errors"

	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// DeleteAll deletes the records under some prefixes, in small commits, and returns the bytes that they took.
func (l *Loop) DeleteAll(ctx context.Context, st *store.Store, prefixes ...string) (freed int64, err error) {
	var ops []store.Op
	for _, prefix := range prefixes {
		var failure error
		err := st.Scan(ctx, store.Range{Prefix: prefix}, func(key string, value []byte) bool {
			freed += record.Size(key, value)
			ops = append(ops, record.Delete(key))
			if len(ops) == DeletionsAtOnce {
				ops, failure = nil, l.Write(ops...)
			}
			return failure == nil
		})
		if err := errors.Join(failure, err); err != nil {
			return freed, err
		}
	}
	if len(ops) == 0 {
		return freed, nil
	}
	return freed, l.Write(ops...)
}

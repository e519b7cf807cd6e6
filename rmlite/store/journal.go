package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/google/btree"
)

// table is the net effect of the journal entries from first up to next. A
// deleted key is kept, with a nil value, to hide its record.
type table struct {
	ops         *btree.BTreeG[Op]
	first, next uint64
	bytes       int // of its entries, which its values point into
}

func newTable(first uint64) *table { return &table{ops: newTree(), first: first, next: first} }

func newTree() *btree.BTreeG[Op] {
	return btree.NewG(16, func(a, b Op) bool { return a.Key < b.Key })
}

func (t *table) entries() uint64 { return t.next - t.first }

func (t *table) add(ops []Op, entryBytes int) {
	for _, op := range ops {
		t.ops.ReplaceOrInsert(op)
	}
	t.next++
	t.bytes += entryBytes
}

// replay reads the journal into a table. Entries that were already folded into
// the records do no harm, because they are deleted oldest first.
func replay(ctx context.Context, b backend) (*table, error) {
	t := newTable(0)
	for p := (page{more: true}); p.more; {
		var err error
		if p, err = b.page(ctx, journal, p.rest, maxPage); err != nil {
			return nil, err
		}
		for _, entry := range p.ops {
			if t.entries() == 0 && len(entry.Key) == len(entryKey(0)) {
				t = newTable(binary.BigEndian.Uint64([]byte(entry.Key)))
			}
			ops, ok := decodeEntry(entry.Value)
			if !ok || entry.Key != entryKey(t.next) {
				return nil, damaged(fmt.Sprintf("journal entry %d is missing or fails its checksum", t.next))
			}
			t.add(ops, len(entry.Value))
		}
	}
	return t, nil
}

func entryKey(number uint64) string { return string(binary.BigEndian.AppendUint64(nil, number)) }

// encodeEntry returns the journal entry for ops, and a copy of ops whose values
// point into it. Each op is its key's length, its key, its value's length plus
// one (zero deletes) and its value. A checksum ends the entry.
func encodeEntry(ops []Op) (entry []byte, owned []Op, err error) {
	size := crc32.Size
	for _, op := range ops {
		if op.Key == "" || len(op.Key) > MaxKey {
			return nil, nil, fmt.Errorf("the key %.40q has %d bytes; the store takes 1 to %d", op.Key, len(op.Key), MaxKey)
		}
		size += len(op.Key) + len(op.Value) + 2*binary.MaxVarintLen32
	}
	entry, owned = make([]byte, 0, size), make([]Op, len(ops))
	for i, op := range ops {
		owned[i].Key = op.Key
		entry = append(binary.AppendUvarint(entry, uint64(len(op.Key))), op.Key...)
		if op.Value == nil {
			entry = append(entry, 0)
			continue
		}
		entry = append(binary.AppendUvarint(entry, uint64(len(op.Value))+1), op.Value...)
		owned[i].Value = entry[len(entry)-len(op.Value) : len(entry) : len(entry)]
	}
	return binary.BigEndian.AppendUint32(entry, checksum("", entry)), owned, nil
}

func decodeEntry(entry []byte) (ops []Op, ok bool) {
	rest, err := unseal("", entry)
	if err != nil {
		return nil, false
	}
	for len(rest) > 0 {
		length, n := binary.Uvarint(rest)
		if n <= 0 || length > uint64(len(rest)-n) {
			return nil, false
		}
		op := Op{Key: string(rest[n:][:length])}
		rest = rest[n:][length:]
		length, n = binary.Uvarint(rest)
		if n <= 0 || length > uint64(len(rest)-n)+1 {
			return nil, false
		}
		rest = rest[n:]
		if length > 0 {
			op.Value, rest = rest[:length-1:length-1], rest[length-1:]
		}
		ops = append(ops, op)
	}
	return ops, true
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key string, value []byte) uint32 {
	return crc32.Update(crc32.Checksum([]byte(key), castagnoli), castagnoli, value)
}

// seal adds a checksum to a record, since neither backend has one for its data.
func seal(op Op) Op {
	if op.Value != nil {
		sealed := append(make([]byte, 0, len(op.Value)+crc32.Size), op.Value...)
		op.Value = binary.BigEndian.AppendUint32(sealed, checksum(op.Key, op.Value))
	}
	return op
}

func unseal(key string, sealed []byte) ([]byte, error) {
	n := len(sealed) - crc32.Size
	if n < 0 || binary.BigEndian.Uint32(sealed[n:]) != checksum(key, sealed[:n]) {
		return nil, damaged(fmt.Sprintf("the record %.80q fails its checksum", key))
	}
	return sealed[:n:n], nil
}

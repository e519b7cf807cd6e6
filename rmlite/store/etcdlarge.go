package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// A value that is too large for a transaction is written in pieces, named by its
// key and its digest, and then its key is pointed at them. Until then nothing
// reads them, so a write that is torn leaves the old value. The last byte under
// each key says which kind it holds.
const (
	pieceBytes = 1 << 20
	tagWhole   = "w" // after the value
	tagPieces  = "p" // after the digest
)

// A piece's name is its key's length, its key, the digest and its number.
const pieceKeyExtra = 2 + sha256.Size + 4

// errReplaced says that a value changed between the reads of its key and its pieces.
var errReplaced = errors.New("replaced while it was read")

func (b *etcdBackend) piecesOf(in space, key string) string {
	return b.root + etcdPieces + etcdSpaces[in] + string(binary.BigEndian.AppendUint16(nil, uint16(len(key)))) + key
}

func pieceOwner(name []byte) string { return string(name[2 : 2+len(name)-pieceKeyExtra]) }

// split returns what to put under op's key, and if the value is large, the
// pieces to put first and their digest.
func (b *etcdBackend) split(in space, op Op) (value string, pieces []clientv3.Op, digest string) {
	if len(op.Value) <= pieceBytes {
		return string(op.Value) + tagWhole, nil, ""
	}
	sum := sha256.Sum256(op.Value)
	digest = string(sum[:])
	for piece := range slices.Chunk(op.Value, pieceBytes) {
		number := binary.BigEndian.AppendUint32(nil, uint32(len(pieces)))
		pieces = append(pieces, clientv3.OpPut(b.piecesOf(in, op.Key)+digest+string(number), string(piece)))
	}
	return digest + tagPieces, pieces, digest
}

// dropPieces deletes a record's pieces, but for those with the digest keep.
func (b *etcdBackend) dropPieces(key, keep string) []clientv3.Op {
	all := b.piecesOf(records, key)
	if keep == "" {
		return []clientv3.Op{clientv3.OpDelete(all, clientv3.WithPrefix())}
	}
	return []clientv3.Op{
		clientv3.OpDelete(all, clientv3.WithRange(all+keep)),
		clientv3.OpDelete(prefixEnd(all+keep), clientv3.WithRange(prefixEnd(all))),
	}
}

// join undoes split. A missing piece is left for the value's checksum to find.
func (b *etcdBackend) join(ctx context.Context, in space, key string, held *mvccpb.KeyValue) ([]byte, error) {
	n := max(0, len(held.Value)-1)
	switch body, tag := held.Value[:n], string(held.Value[n:]); tag {
	case tagWhole:
		return body, nil
	case tagPieces:
		reply, err := b.link.read(ctx,
			clientv3.OpGet(string(held.Key)),
			clientv3.OpGet(b.piecesOf(in, key)+string(body), clientv3.WithPrefix()))
		if err != nil {
			return nil, err
		}
		if now := reply.Responses[0].GetResponseRange().Kvs; len(now) == 0 || now[0].ModRevision != held.ModRevision {
			return nil, errReplaced
		}
		pieces := reply.Responses[1].GetResponseRange().Kvs
		value := make([]byte, 0, len(pieces)*pieceBytes)
		for _, piece := range pieces {
			value = append(value, piece.Value...)
		}
		return value, nil
	}
	return nil, damaged("the value was not written by Rung")
}

package api

import (
	"sync"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Borrowing returns a Recv whose messages' bytes last only until its next call. With gRPC's own, every byte of a bulk
// stream becomes garbage, and collecting that takes longer than moving it. It saves that work only under Codec.
func Borrowing[M any, P interface {
	*M
	proto.Message
}](stream interface{ RecvMsg(any) error }) func() (P, error) {
	var last loan
	return func() (P, error) {
		// A stream that waits holds no buffer.
		if last.buffer != nil {
			loanBuffers.Put(last.buffer)
		}
		message := P(new(M))
		last = loan{Message: message}
		if err := stream.RecvMsg(&last); err != nil {
			return nil, err
		}
		return message, nil
	}
}

// A loan is a message whose bytes may lie in a buffer of the pool.
type loan struct {
	proto.Message
	buffer *loanBuffer
}

type loanBuffer [256 << 10]byte

// leastLent keeps a stalled stream from holding a whole buffer for a few bytes.
const leastLent = len(loanBuffer{}) / 4

var loanBuffers = sync.Pool{New: func() any { return new(loanBuffer) }}

// Codec is gRPC's codec for protobuf, with the same bytes on the wire, and it also serves Borrowing.
type Codec struct{ encoding.CodecV2 }

// NewCodec returns the codec.
func NewCodec() Codec { return Codec{encoding.GetCodecV2(protocodec.Name)} }

// Unmarshal implements encoding.CodecV2.
func (c Codec) Unmarshal(data mem.BufferSlice, into any) error {
	lent, is := into.(*loan)
	if !is || data.Len() < leastLent || data.Len() > len(loanBuffer{}) {
		return c.CodecV2.Unmarshal(data, into)
	}
	lent.buffer, _ = loanBuffers.Get().(*loanBuffer)
	return decodeInPlace(lent.buffer[:data.CopyTo(lent.buffer[:])], lent.ProtoReflect())
}

// decodeInPlace is proto.Unmarshal, but that a field of bytes, at any depth, points into the encoded message.
func decodeInPlace(encoded []byte, into protoreflect.Message) error {
	for len(encoded) > 0 {
		number, wireType, length := protowire.ConsumeField(encoded)
		if length < 0 {
			return protowire.ParseError(length)
		}
		if err := decodeField(encoded[:length:length], into.Descriptor().Fields().ByNumber(number), wireType, into); err != nil {
			return err
		}
		encoded = encoded[length:]
	}
	return nil
}

func decodeField(encoded []byte, field protoreflect.FieldDescriptor, wireType protowire.Type, into protoreflect.Message) error {
	if field != nil && field.Cardinality() != protoreflect.Repeated && wireType == protowire.BytesType {
		_, _, tag := protowire.ConsumeTag(encoded)
		value, _ := protowire.ConsumeBytes(encoded[tag:])
		if field.Kind() == protoreflect.MessageKind {
			return decodeInPlace(value, into.Mutable(field).Message())
		}
		if field.Kind() == protoreflect.BytesKind {
			into.Set(field, protoreflect.ValueOfBytes(value))
			return nil
		}
	}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(encoded, into.Interface())
}

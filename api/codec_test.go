package api

import (
	"bytes"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"
)

// replay is a stream that receives the same encoded message again and again.
type replay []byte

func (r replay) RecvMsg(into any) error {
	return NewCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(r[:len(r)/2]), mem.SliceBuffer(r[len(r)/2:])}, into)
}

func encodedFrame(size int) []byte {
	data := &Data{Stream: Stream_STREAM_STDERR, Offset: 1 << 40, Bytes: bytes.Repeat([]byte("log"), size/3)}
	encoded, _ := proto.Marshal(&Frame{Kind: &Frame_Data{Data: data}, Backlog: 7})
	return encoded
}

func TestABorrowedMessageIsWhatProtobufDecodesEvenFromDamagedBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		encoded := encodedFrame(rapid.SampledFrom([]int{0, 100, leastLent, ChunkSize, 2 * ChunkSize}).Draw(t, "size"))
		encoded = append(encoded, rapid.SliceOfN(rapid.Byte(), 0, 6).Draw(t, "further bytes")...)
		if rapid.Bool().Draw(t, "damaged") {
			encoded[rapid.IntRange(0, min(20, len(encoded)-1)).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		want := &Frame{}
		wantErr := proto.Unmarshal(encoded, want)
		got, err := Borrowing[Frame](replay(encoded))()
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(got, want) {
			t.Fatalf("the messages differ, or the errors: got %v, want %v", err, wantErr)
		}
	})
}

func TestABorrowedMessageLiesInTheBufferThatWasLent(t *testing.T) {
	frame := &Frame{}
	lent := &loan{Message: frame}
	if err := replay(encodedFrame(ChunkSize)).RecvMsg(lent); err != nil {
		t.Fatal(err)
	}
	clear(lent.buffer[:])
	if !bytes.Equal(frame.GetData().Bytes, make([]byte, ChunkSize)) {
		t.Error("the bytes were copied")
	}
}

// Package rpc speaks Hadoop's RPC, version 9: a server, and a small client for tests and benchmarks.
//
// A connection is known either by a token, through SASL's DIGEST-MD5, or by the server's own hook. The name that a
// client claims is never read. Nothing is encrypted.
package rpc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// A Protocol is the Java interface whose method a call names.
type Protocol string

// YARN's three protocols.
const (
	ClientProtocol    Protocol = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"
	MasterProtocol    Protocol = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
	ContainerProtocol Protocol = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
)

// A connection opens with the magic, the version, a class of service, and one of the two ways to authenticate.
const (
	magic     = "hrpc"
	version   = 9
	openPlain = 0
	openSASL  = 0xDF
)

// The call ids of frames that are no calls.
const (
	noCallID  = -1
	contextID = -3
	pingID    = -4
	saslID    = -33
)

// A frame holds the bytes of a frame that are still unread: messages, each after its length.
type frame []byte

func (f *frame) next(m proto.Message) error {
	encoded, n := protowire.ConsumeBytes(*f)
	if n < 0 {
		return errors.New("a message is cut short")
	}
	*f = (*f)[n:]
	return proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: 32}.Unmarshal(encoded, m)
}

func readLength(r io.Reader) (int, error) {
	var length [4]byte
	_, err := io.ReadFull(r, length[:])
	return int(binary.BigEndian.Uint32(length[:])), err
}

// readBody takes memory as the bytes arrive, so a length alone costs little.
func readBody(r io.Reader, length int) (frame, error) {
	body := bytes.NewBuffer(make([]byte, 0, min(length, 64<<10)+bytes.MinRead))
	_, err := io.CopyN(body, r, int64(length))
	return body.Bytes(), err
}

func encodeFrame(messages ...proto.Message) ([]byte, error) {
	encoded := make([]byte, 4, 256)
	for _, m := range messages {
		var err error
		encoded = protowire.AppendVarint(encoded, uint64(proto.Size(m)))
		if encoded, err = (proto.MarshalOptions{}).MarshalAppend(encoded, m); err != nil {
			return nil, err
		}
	}
	binary.BigEndian.PutUint32(encoded, uint32(len(encoded)-4))
	return encoded, nil
}

package rpc

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/yarn/hadooppb"
)

// A Client makes calls of one protocol on one connection. It is for one goroutine at a time.
type Client struct {
	socket   net.Conn
	in       *bufio.Reader
	protocol Protocol
	id       []byte
	nextCall int32
}

// Dial connects to a server, as the holder of the token or, if that is nil, as a plain peer.
// A plain peer learns of a refusal at its first call.
func Dial(ctx context.Context, address string, protocol Protocol, token *hadooppb.Token) (*Client, error) {
	return connect(ctx, address, protocol, token, "")
}

// DialAs connects to one of Hadoop's own servers, which believes the name that a plain peer claims.
func DialAs(ctx context.Context, address string, protocol Protocol, user string) (*Client, error) {
	return connect(ctx, address, protocol, nil, user)
}

func connect(ctx context.Context, address string, protocol Protocol, token *hadooppb.Token, user string) (*Client, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &Client{socket: socket, in: bufio.NewReader(socket), protocol: protocol, id: []byte(rand.Text()[:16])}
	defer context.AfterFunc(ctx, func() { c.Close() })()
	if err := c.open(token, user); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the connection.
func (c *Client) Close() error { return c.socket.Close() }

// Call fills response, or returns the server's exception as an *Error. If ctx ends first, so does the connection.
func (c *Client) Call(ctx context.Context, method string, request, response proto.Message) error {
	defer context.AfterFunc(ctx, func() { c.Close() })()
	if err := c.start(method, request); err != nil {
		return err
	}
	return c.receive(response)
}

func (c *Client) start(method string, request proto.Message) error {
	id := c.nextCall
	c.nextCall = max(id+1, 0)
	return c.send(id, &hadooppb.RequestHeader{
		MethodName: &method, DeclaringClassProtocolName: new(string(c.protocol)), ClientProtocolVersion: proto.Uint64(1),
	}, request)
}

func (c *Client) open(token *hadooppb.Token, user string) error {
	way := byte(openPlain)
	if token != nil {
		way = openSASL
	}
	if _, err := c.socket.Write(append([]byte(magic), version, 0, way)); err != nil {
		return err
	}
	if token != nil {
		if err := c.prove(token); err != nil {
			return err
		}
	}
	opening := &hadooppb.IpcConnectionContext{Protocol: new(string(c.protocol))}
	if user != "" {
		// Our message has no field for the claimed user's name, so that our servers cannot read one by mistake.
		const userInfo, effectiveUser = 2, 1
		claim := protowire.AppendString(protowire.AppendTag(nil, effectiveUser, protowire.BytesType), user)
		opening.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, userInfo, protowire.BytesType), claim))
	}
	return c.send(contextID, opening)
}

func (c *Client) prove(token *hadooppb.Token) error {
	offer, err := c.sasl(&hadooppb.RpcSasl{State: hadooppb.RpcSasl_NEGOTIATE.Enum()})
	if err != nil {
		return err
	}
	at := slices.IndexFunc(offer.Auths, func(way *hadooppb.RpcSasl_SaslAuth) bool { return way.GetMethod() == byToken })
	if at < 0 {
		return errors.New("the server admits no tokens")
	}
	exchange := digest{
		identifier: token.Identifier, password: token.Password,
		nonce: directives(offer.Auths[at].Challenge)["nonce"], clientNonce: rand.Text(),
	}
	reply, err := c.sasl(&hadooppb.RpcSasl{State: hadooppb.RpcSasl_INITIATE.Enum(), Token: exchange.clientAnswer(), Auths: offer.Auths[at : at+1]})
	if err == nil && !bytes.Equal(reply.Token, exchange.serverAnswer()) {
		err = errors.New("the server does not know the token's password")
	}
	return err
}

func (c *Client) sasl(request *hadooppb.RpcSasl) (*hadooppb.RpcSasl, error) {
	if err := c.send(saslID, request); err != nil {
		return nil, err
	}
	response := new(hadooppb.RpcSasl)
	return response, c.receive(response)
}

func requestFrame(client []byte, id int32, messages ...proto.Message) ([]byte, error) {
	header := &hadooppb.RpcRequestHeader{
		RpcKind: hadooppb.RpcKind_RPC_PROTOCOL_BUFFER.Enum(), RpcOp: hadooppb.RpcRequestHeader_RPC_FINAL_PACKET.Enum(),
		CallId: &id, ClientId: client,
	}
	return encodeFrame(append([]proto.Message{header}, messages...)...)
}

func (c *Client) send(id int32, messages ...proto.Message) error {
	encoded, err := requestFrame(c.id, id, messages...)
	if err == nil {
		_, err = c.socket.Write(encoded)
	}
	return err
}

func (c *Client) receive(response proto.Message) error {
	length, err := readLength(c.in)
	if err != nil {
		return err
	}
	body, err := readBody(c.in, length)
	if err != nil {
		return err
	}
	var header hadooppb.RpcResponseHeader
	if err := body.next(&header); err != nil {
		return fmt.Errorf("the reply's header cannot be read: %w", err)
	}
	if header.GetStatus() != hadooppb.RpcResponseHeader_SUCCESS {
		return &Error{Class: Class(header.GetExceptionClassName()), Message: header.GetErrorMsg()}
	}
	return body.next(response)
}

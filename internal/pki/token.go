package pki

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strings"
)

// TokenPrefix begins every join token, and says which format it has.
const TokenPrefix = "rung1."

// Token is all that a host or a person needs in order to join.
type Token struct {
	Pin    Pin
	Secret [16]byte
	// Node tells a nodes' token from a login token.
	Node bool
	// Addresses are the RMs', with commas between.
	Addresses string
}

// tokenHead is the part of a token that has a fixed size.
type tokenHead struct {
	Pin    Pin
	Secret [16]byte
	Node   bool
}

// ID is the name under which the RM knows the token.
func (t Token) ID() string { return ID(t.Secret[:]) }

// Text is the token as one word that needs no quoting.
func (t Token) Text() string {
	data, _ := binary.Append(nil, binary.BigEndian, tokenHead{t.Pin, t.Secret, t.Node}) // It fails only for a size that is not fixed.
	data = append(data, t.Addresses...)
	return TokenPrefix + base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}

// ParseToken reads a token's text, even if a mail program has wrapped it. Its errors never quote the text.
func ParseToken(text string) (Token, error) {
	body, ok := strings.CutPrefix(strings.Join(strings.Fields(text), ""), TokenPrefix)
	if !ok {
		return Token{}, errors.New("that is not a token, which begins with " + TokenPrefix + "; an admin makes one with `rung token`")
	}
	var head tokenHead
	data, err := base64.RawURLEncoding.DecodeString(body)
	end := len(data) - crc32.Size
	if err != nil || end < binary.Size(head) || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return Token{}, errors.New("the token is cut short or mistyped; copy the whole of it again")
	}
	n, err := binary.Decode(data, binary.BigEndian, &head)
	return Token{head.Pin, head.Secret, head.Node, string(data[n:end])}, err
}

// Package vault encrypts jobs' secrets, so that neither the store nor a backup can reveal them. It does no I/O.
package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	keyBytes = 32
	// format begins every box, and stands for AES-256-GCM with a random nonce.
	format = 1
)

// Keys are those of a key file. The first seals, and any opens. The zero value has none.
type Keys struct{ all []key }

type key struct {
	text string
	cipher.AEAD
}

// NewKey returns the text of a key file with one new key.
func NewKey() string {
	secret := make([]byte, keyBytes)
	rand.Read(secret)
	return hex.EncodeToString(secret) + "\n"
}

// Parse reads a key file, which has a key in hexadecimal on each line that is not blank or a comment.
func Parse(name, text string) (keys Keys, _ error) {
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		secret, err := hex.DecodeString(line)
		if err != nil || len(secret) != keyBytes {
			return Keys{}, fmt.Errorf("%s:%d: a key is %d hexadecimal digits, as `openssl rand -hex %d` prints", name, i+1, 2*keyBytes, keyBytes)
		}
		block, err := aes.NewCipher(secret)
		if err != nil {
			return Keys{}, err
		}
		sealer, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return Keys{}, err
		}
		keys.all = append(keys.all, key{string(secret), sealer})
	}
	if keys.Empty() {
		return Keys{}, fmt.Errorf("%s holds no key; copy it from another RM, or write what `openssl rand -hex %d` prints", name, keyBytes)
	}
	return keys, nil
}

// Empty reports whether nothing can be sealed.
func (k Keys) Empty() bool { return len(k.all) == 0 }

// Then returns these keys, followed by those of the others that they lack.
func (k Keys) Then(others Keys) Keys {
	all := slices.Clone(k.all)
	for _, other := range others.all {
		if !slices.ContainsFunc(all, func(own key) bool { return own.text == other.text }) {
			all = append(all, other)
		}
	}
	return Keys{all}
}

// Seal encrypts what belongs to an owner. The keys must not be Empty.
func (k Keys) Seal(owner string, plain []byte) []byte {
	return k.all[0].Seal([]byte{format}, nil, plain, []byte(owner))
}

// ErrLocked means that a box was sealed with another key or for another owner, or is damaged.
var ErrLocked = errors.New("no key opens it")

// Open is the reverse of Seal. An empty box holds nothing.
func (k Keys) Open(owner string, box []byte) ([]byte, error) {
	if len(box) == 0 {
		return nil, nil
	}
	for _, key := range k.all {
		if plain, err := key.Open(nil, nil, box[1:], []byte(owner)); err == nil && box[0] == format {
			return plain, nil
		}
	}
	return nil, ErrLocked
}

package vault

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
)

func parse(t *testing.T, text string) Keys {
	t.Helper()
	keys, err := Parse("secret.key", text)
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func TestABoxOpensOnlyWholeForItsOwnerAndWithItsKey(t *testing.T) {
	old, secret := NewKey(), []byte("hunter2hunter2")
	keys := parse(t, old)
	box := keys.Seal("ann", secret)
	if bytes.Contains(box, secret) || bytes.Equal(box, keys.Seal("ann", secret)) {
		t.Fatal("the box shows its content, or that it equals another's")
	}
	rotated := parse(t, "# the new one\r\n"+NewKey()+"\r\n"+strings.ToUpper(old))
	if plain, err := rotated.Open("ann", box); err != nil || !bytes.Equal(plain, secret) {
		t.Errorf("after a new key was put first: %q, %v", plain, err)
	}
	locked := func(what string, keys Keys, owner string, box []byte) {
		if _, err := keys.Open(owner, box); !errors.Is(err, ErrLocked) {
			t.Errorf("%s: %v", what, err)
		}
	}
	locked("another owner", keys, "bob", box)
	locked("no key", Keys{}, "ann", box)
	locked("sealed with the new key", keys, "ann", rotated.Seal("ann", secret))
	for i := range box {
		damaged := slices.Clone(box)
		damaged[i] ^= 1
		locked("damaged", keys, "ann", damaged)
		locked("cut", keys, "ann", box[:max(i, 1)])
	}
}

func TestABadKeyFileIsRefusedWithoutShowingIt(t *testing.T) {
	for text, want := range map[string]string{"\n# none\n": "holds no key", NewKey() + "c0ffee\n": "secret.key:2: a key is 64"} {
		if _, err := Parse("secret.key", text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "c0ffee") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

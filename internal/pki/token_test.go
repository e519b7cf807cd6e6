package pki

import (
	"testing"

	"pgregory.net/rapid"
)

func TestATokenIsReadWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		token := rapid.Make[Token]().Draw(t, "token")
		text := token.Text()
		at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
		if read, err := ParseToken(" " + text[:at] + "\r\n" + text[at:] + "\n"); err != nil || read != token {
			t.Fatalf("a wrapped token gives %+v, %v", read, err)
		}
		for _, spoilt := range []string{text[:at], text[:at] + "A" + text[at+1:]} {
			if read, err := ParseToken(spoilt); err == nil && read != token {
				t.Fatalf("%q is read as %+v", spoilt, read)
			}
		}
	})
}

package sidehash

import (
	"bytes"
	"crypto/sha256"
	"math/rand/v2"
	"testing"
)

func TestItIsSHA256HoweverTheBytesAreCutAndWheneverItIsAsked(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random, buffer := rand.New(source), make([]byte, 2*partsAtOnce*len(part{}))
	got, want := New(), sha256.New()
	for i := range 100 {
		sizes := []int{0, 1, len(part{}), random.IntN(len(part{})), random.IntN(len(buffer))}
		next := buffer[:sizes[random.IntN(len(sizes))]]
		_, _ = source.Read(next)
		_, _ = got.Write(next)
		want.Write(next)
		if i%7 == 0 && !bytes.Equal(got.Sum(), want.Sum(nil)) {
			t.Fatalf("the sums differ after %d writes", i+1)
		}
	}
}

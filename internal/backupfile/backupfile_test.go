package backupfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"
)

func sample(t *testing.T) []byte {
	t.Helper()
	var file bytes.Buffer
	w, err := NewWriter(&file, time.Unix(1_800_000_000, 0))
	if err = errors.Join(err, w.Record("key\x00", []byte("value")), w.Blob("a/b", strings.NewReader("blob"), 4),
		w.Blob("empty", strings.NewReader(""), 0), w.Lost("gone"), w.Close()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestABackupReadsAsItWasWritten(t *testing.T) {
	var entries []string
	summary, err := Read(bytes.NewReader(sample(t)), func(kind Kind, name string, content io.Reader) error {
		text, err := io.ReadAll(content)
		entries = append(entries, fmt.Sprintf("%c %s=%s", kind, name, text))
		return err
	})
	want := []string{"r key\x00=value", "b a/b=blob", "b empty=", "l gone="}
	if err != nil || !slices.Equal(entries, want) || summary.Taken.Unix() != 1_800_000_000 || summary.Entries[Blob] != 2 {
		t.Errorf("read %q and %v, with %v", entries, summary, err)
	}
}

func TestEveryFlippedBitCutAndAdditionIsFound(t *testing.T) {
	whole := sample(t)
	spoiled := [][]byte{append(slices.Clone(whole), 0)}
	for bit := range 8 * len(whole) {
		flipped := slices.Clone(whole)
		flipped[bit/8] ^= 1 << (bit % 8)
		spoiled = append(spoiled, flipped, whole[:bit/8])
	}
	for _, file := range spoiled {
		if _, err := Read(bytes.NewReader(file), nil); err == nil {
			t.Fatalf("took %q for whole", file)
		}
	}
}

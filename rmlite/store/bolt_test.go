package store

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/rung/rung/internal/testenv"
)

func wantMention(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got the error %v, want one that says %q", err, words)
	}
}

func TestASecondOpenerIsRefused(t *testing.T) {
	open := boltOpener(t)
	open.must(t, byHand)
	_, err := open(byHand)
	wantMention(t, err, "in use by another RM")
}

func TestANewerOrForeignFileIsRefusedUntouched(t *testing.T) {
	for bucket, words := range map[string]string{"meta": "has format 2", "other": "another program's"} {
		path := filepath.Join(t.TempDir(), "rm.db")
		db, err := bolt.Open(path, 0o600, nil)
		check(t, err)
		check(t, db.Update(func(tx *bolt.Tx) error {
			b, err := tx.CreateBucket([]byte(bucket))
			return errors.Join(err, b.Put(formatKey, []byte("2")))
		}))
		check(t, db.Close())
		before, err := os.ReadFile(path)
		check(t, err)
		_, err = OpenBolt(path)
		wantMention(t, err, words)
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Error("the file was changed")
		}
	}
}

func TestAFullDiskLosesNothingAndRecovers(t *testing.T) {
	dir := testenv.SmallDisk(t, 4<<20)
	ballast := filepath.Join(dir, "ballast")
	check(t, os.WriteFile(ballast, make([]byte, 3<<20), 0o600))
	open := opener(func(l limits) (*Store, error) { return openBolt(filepath.Join(dir, "rm.db"), l) })
	s, want := open.must(t, eager), model{}
	var err error
	for i := 0; err == nil; i++ {
		ops := numbered(strconv.Itoa(i)+"/", 100, strings.Repeat("v", 200))
		if err = s.Commit(t.Context(), ops); err == nil {
			want.apply(ops)
		}
	}
	wantError(t, err, ErrFull)
	want.compare(t, s, Range{})
	check(t, s.Close())

	s = open.must(t, eager)
	want.compare(t, s, Range{})
	check(t, os.Remove(ballast))
	testenv.Eventually(t, "the journal to be written out", func() bool { return journalIsEmpty(t, s) })
	want.commit(t, s, numbered("after", 1000, "v")...)
	want.compare(t, s, Range{})
}

func TestAStoreThatCouldNotBeMadeCanBeLater(t *testing.T) {
	dir := testenv.SmallDisk(t, 1<<20)
	path, ballast := filepath.Join(dir, "rm.db"), filepath.Join(dir, "ballast")
	check(t, os.WriteFile(ballast, make([]byte, 1<<20-8<<10), 0o600))
	_, err := OpenBolt(path)
	wantError(t, err, ErrFull)
	check(t, os.Remove(ballast))
	s, err := OpenBolt(path)
	check(t, err)
	check(t, s.Close())
}

func TestDamageIsAnErrorAndNeverAWrongValue(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "rm.db")
	s, err := openBolt(path, byHand)
	check(t, err)
	want := model{}
	want.commit(t, s, numbered("k", 2000, "0123456789")...)
	check(t, s.flush(t.Context(), true))
	want.commit(t, s, numbered("j", 500, "9876543210")...)
	var used int
	check(t, s.backend.(boltBackend).file.view(func(tx *bolt.Tx) error { used = int(tx.Size()); return nil }))
	check(t, s.Close())
	sound, err := os.ReadFile(path)
	check(t, err)
	sound = sound[:used]

	random, size := rand.NewChaCha8([32]byte{}), os.Getpagesize()
	files := [][]byte{[]byte("not a database"), bytes.Replace(sound, []byte("0123456789"), []byte("0123456780"), 2500)}
	for start := 2 * size; start < used; start += size {
		zeroed, scrambled := bytes.Clone(sound), bytes.Clone(sound)
		clear(zeroed[start:][:size])
		_, _ = random.Read(scrambled[start+16:][:size-16])
		files = append(files, sound[:start], zeroed, scrambled)
	}
	found := 0
	for i, file := range files {
		path := filepath.Join(dir, strconv.Itoa(i))
		check(t, os.WriteFile(path, file, 0o600))
		if err := useAll(t, path, want); err != nil {
			wantError(t, err, ErrDamaged)
			found++
		}
	}
	if found < len(files)/2 {
		t.Errorf("only %d of %d damaged files gave an error", found, len(files))
	}
}

func useAll(t *testing.T, path string, want model) error {
	s, err := openBolt(path, byHand)
	if err != nil {
		return err
	}
	defer func() { check(t, s.Close()) }()
	seen := 0
	err = s.Scan(t.Context(), Range{}, func(key string, value []byte) bool {
		if seen++; want[key] != string(value) {
			t.Errorf("%s: %q holds %q", path, key, value)
		}
		return true
	})
	if err == nil && seen != len(want) {
		t.Errorf("%s: %d keys of %d, and no error", path, seen, len(want))
	}
	if err != nil {
		return err
	}
	return s.flush(t.Context(), true)
}

func TestADamagedHeaderLosesNoCommit(t *testing.T) {
	for page := range 2 {
		path, want := filepath.Join(t.TempDir(), "rm.db"), model{}
		for round := range 2 { // so that the page is the newest once
			s, err := openBolt(path, byHand)
			check(t, err)
			want.commit(t, s, numbered(strconv.Itoa(round), 10, "acknowledged")...)
			check(t, s.Close())

			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			check(t, err)
			_, err = file.WriteAt(make([]byte, 512), int64(page*os.Getpagesize()))
			check(t, errors.Join(err, file.Close()))
			s, err = openBolt(path, byHand)
			check(t, err)
			want.compare(t, s, Range{})
			check(t, s.Close())
		}
	}
}

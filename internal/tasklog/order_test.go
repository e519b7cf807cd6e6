package tasklog_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rung/rung/internal/tasklog"
)

func marksOf(order *tasklog.Order) []tasklog.Sizes {
	order.Refresh()
	return slices.Collect(tasklog.Marks(order))
}

func TestALogOfOneStreamHasNoOrder(t *testing.T) {
	for _, stream := range []tasklog.Stream{tasklog.Stdout, tasklog.Stderr} {
		dir := filepath.Join(t.TempDir(), "log")
		log := tasklog.NewLog(dir, 1<<20)
		for range 3 {
			if err := log.Write(stream, []byte("x")); err != nil {
				t.Fatal(err)
			}
		}
		if files, err := os.ReadDir(dir); len(files) != 1 {
			t.Errorf("%s alone left %v (%v)", stream, files, err)
		}
	}
}

func TestTheOrderKeepsItsFirstAndLastTurnsWithinItsShareOfTheCap(t *testing.T) {
	for seed := range uint64(20) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), filepath.Join(t.TempDir(), "log")
		logCap := 4096 + random.Int64N(60_000)
		log, follower := tasklog.NewLog(dir, logCap), &tasklog.Order{Dir: dir}
		var sizes tasklog.Sizes
		var turns, followed []tasklog.Sizes
		for i, last := 0, tasklog.Stdout; i < 600; i++ {
			stream, data := tasklog.Stream(random.IntN(2)), make([]byte, 1+random.IntN(9))
			if i > 0 && stream != last {
				turns = append(turns, sizes)
			}
			if err := log.Write(stream, data); err != nil {
				t.Fatal(err)
			}
			last, sizes[stream] = stream, sizes[stream]+int64(len(data))
			followed = append(followed, marksOf(follower)...)
		}
		if !slices.Equal(followed, turns) {
			t.Fatalf("seed %d: a follower saw %v, want %v", seed, followed, turns)
		}
		kept := marksOf(&tasklog.Order{Dir: dir})
		half := len(kept) / 2
		if want := slices.Concat(turns[:half], turns[len(turns)-half:]); half == 0 || !slices.Equal(kept, want) {
			t.Fatalf("seed %d: a late reader saw %v, want %v", seed, kept, want)
		}
		if bytes := int64(16 * len(kept)); bytes > logCap/16 {
			t.Errorf("seed %d: the marks take %d bytes under a cap of %d", seed, bytes, logCap)
		}
	}
}

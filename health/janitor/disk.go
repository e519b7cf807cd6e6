package janitor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rung/rung/internal/resource"
)

// copiedMark on an entry's directory records that the RM has its logs. Unlike a file it needs
// no room, so it can be set on a full disk, and it leaves the entry's age alone.
const copiedMark = fs.ModeSticky

func scan(dir string, into *index) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	names, err := os.ReadDir(dir)
	for _, name := range names {
		if !name.IsDir() || name.Name() == "lost+found" || strings.HasPrefix(name.Name(), ".") {
			continue
		}
		if found, ok := measure(dir, name.Name()); ok {
			into.put(found)
		}
	}
	return err
}

// measure describes an entry as a finished one, and reports whether it may exist.
func measure(dir, key string) (entry, bool) {
	path := filepath.Join(dir, key)
	info, err := os.Lstat(path)
	if err != nil {
		return entry{key: key, ended: time.Now()}, !errors.Is(err, fs.ErrNotExist)
	}
	found := entry{key: key, ended: info.ModTime(), copied: info.Mode()&copiedMark != 0}
	files, _ := os.ReadDir(path) // What cannot be read counts as empty, and is pruned in its turn.
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			found.bytes += resource.Bytes(info.Size())
			if info.ModTime().After(found.ended) {
				found.ended = info.ModTime()
			}
		}
	}
	return found, true
}

// markCopied ignores failure, which costs only a second copy after a restart.
func markCopied(dir, key string) {
	path := filepath.Join(dir, key)
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		_ = os.Chmod(path, info.Mode()|copiedMark)
	}
}

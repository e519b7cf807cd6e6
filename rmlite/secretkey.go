package rmlite

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/textfile"
	"github.com/rung/rung/internal/wholefile"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/vault"
)

// readKeys reads the keys with which jobs' secrets are encrypted. A single RM makes its own. One of several does not,
// since the next leader could not open what it had sealed.
func (rm *RM) readKeys(config Config) (cluster.Keys, error) {
	const mostBytes = 64 * resource.KiB
	keys := cluster.Keys{File: cmp.Or(config.SecretKey, filepath.Join(rm.dir, "secret.key"))}
	info, err := os.Stat(keys.File)
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && rm.backing.shared:
		rm.log.Warn("this RM has no key for secrets, so it refuses jobs that have any and holds those that another RM took; " + keys.HowToShare())
		return keys, nil
	case absent:
		if err := wholefile.Write(keys.File, []byte(vault.NewKey())); err != nil {
			return keys, fmt.Errorf("cannot make the key for secrets: %w; %s", err, keys.HowToShare())
		}
	case err != nil:
		return keys, err
	case info.Mode().Perm()&0o007 != 0:
		return keys, fmt.Errorf("%s holds the key for secrets, and anyone can reach it; run `chmod 600` on it", keys.File)
	}
	text, err := textfile.Read(keys.File, mostBytes)
	if err == nil {
		keys.Keys, err = vault.Parse(keys.File, text)
	}
	return keys, err
}

// useKeys puts keys in force. Those that were before still open, since jobs in memory rely on them.
func (rm *RM) useKeys(keys cluster.Keys) {
	if old := rm.keys.Load(); old != nil {
		keys.Keys = keys.Then(old.Keys)
	}
	rm.keys.Store(&keys)
}

func (rm *RM) clusterConfig() cluster.Config {
	config := rm.config.Load().cluster()
	config.Keys = *rm.keys.Load()
	return config
}

// Package fsync makes changes to a directory survive a loss of power.
package fsync

import (
	"errors"
	"os"
)

// Dir makes the names in a directory durable. Syncing a new or renamed file
// does not do that for its name.
func Dir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

package fsync

import (
	"os"

	"golang.org/x/sys/unix"
)

func beginWriting(file *os.File, offset, size int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, size, unix.SYNC_FILE_RANGE_WRITE) // Sync reports any failure.
}

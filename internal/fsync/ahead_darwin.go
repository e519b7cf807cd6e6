package fsync

import "os"

// beginWriting leaves all to Sync, since macOS has no call for it.
func beginWriting(*os.File, int64, int64) {}

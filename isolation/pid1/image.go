package pid1

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// buildImageRoot makes a file system of an image, with the same private parts on top as the host's gets.
func (sb *sandbox) buildImageRoot(image wire.Image) error {
	if err := sb.overlay(image); err != nil {
		return fmt.Errorf("mount the image: %w", err)
	}
	// The rest of /run is the image's, where servers keep their sockets and pid files.
	err := errors.Join(sb.furnish(wire.TaskDir), sb.bind("/sys", "/sys", readOnly|noDevices))
	for dir, show := range map[string]func() error{wire.TempDir: sb.showTemp, wire.VarTempDir: sb.showVarTemp} {
		if err == nil && !sb.hasFilesIn(dir) {
			err = show()
		}
	}
	for _, file := range wire.ImageHostFiles {
		if err == nil && exists(file) {
			err = sb.bind(file, file, readOnly)
		}
	}
	if err != nil {
		return &wire.Failure{Code: wire.NotExecutable, Why: "cannot build a container from the image: " + err.Error()}
	}
	return nil
}

// hasFilesIn reports whether a mount on a directory would hide anything.
func (sb *sandbox) hasFilesIn(dir string) bool {
	fd, err := sb.find(dir, unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return look(fd, ".", 0).filled
}

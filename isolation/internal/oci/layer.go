package oci

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// Names on the helper's stage.
const (
	stagedRoot  = "root"
	stagedLayer = "upper"
	stagedWork  = "work"
	stagedDev   = "dev"
	stagedState = "state"
)

// build lets libcontainer write to a layer in memory, since not every disk can hold one, and then copies the layer.
func build(order Order) error {
	if err := narrowView(order.Scratch); err != nil {
		return fmt.Errorf("prepare for libcontainer: %w", err)
	}
	if err := stage(order); err != nil {
		return fmt.Errorf("mount the image: %w", err)
	}
	if err := createContainer(order); err != nil {
		return err
	}
	return copyLayer(order.Base, order.Account)
}

// stage mounts the image under a writable layer, and makes the stage the current directory.
func stage(order Order) error {
	unix.Umask(0o022)
	// A descriptor's name has no comma or colon for the options to trip on.
	image, err := unix.Open(order.Root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(image)
	if err := errors.Join(unix.Mount("tmpfs", order.Stage, "tmpfs", 0, "mode=700"), os.Chdir(order.Stage)); err != nil {
		return err
	}
	dirs := []string{stagedRoot, stagedLayer, stagedWork, stagedDev}
	// A directory in the layer covers a file or a link of that name. Libcontainer would follow a link at /dev on the host.
	for _, dir := range ownDirs {
		if info, err := os.Lstat(order.Root + dir); err == nil && !info.IsDir() {
			dirs = append(dirs, stagedLayer+dir)
		}
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	options := "lowerdir=" + wire.FDPath(image) + ",upperdir=" + stagedLayer + ",workdir=" + stagedWork
	return unix.Mount("overlay", stagedRoot, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options)
}

// copyLayer gives every file to the account, which owns all of an image.
func copyLayer(base string, account wire.Account) error {
	return fs.WalkDir(os.DirFS(stagedLayer), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		target := filepath.Join(base, name)
		switch {
		case info.IsDir():
			err = os.MkdirAll(target, 0o700)
		case info.Mode().IsRegular() && info.Size() == 0:
			err = os.WriteFile(target, nil, 0o600)
		default:
			return nil // It is no mount point, so the image's own will do.
		}
		if err != nil {
			return err
		}
		return errors.Join(os.Chown(target, int(account.UID), int(account.GID)), os.Chmod(target, info.Mode()))
	})
}

package oci

import (
	"bytes"
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/confine"
	"github.com/rung/rung/isolation/internal/wire"
)

// resolveCommand looks for the command as the host runtime does, from a thread that is then thrown away.
// Libcontainer would report a failed exec only as an exit code.
func resolveCommand(launch wire.Launch) (argv []string, err error) {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			result <- os.NewSyscallError("unshare", err)
		} else if err := unix.Chroot(launch.Root); err != nil {
			result <- os.NewSyscallError("chroot", err)
		} else {
			result <- confine.Search(launch.Argv, launch.Env, launch.Dir, func(program string, found []string) error {
				argv = found
				return predictExec(confine.From(launch.Dir, program))
			})
		}
	}()
	err = <-result
	return argv, err
}

// predictExec returns the error that exec would give, as far as root can tell.
func predictExec(program string) error {
	info, err := os.Stat(program)
	if errors.Is(err, unix.EACCES) {
		return nil
	} else if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return unix.EACCES
	}
	start := firstBytes(program)
	if line, isScript := bytes.CutPrefix(start, []byte("#!")); isScript {
		words := bytes.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' })
		if len(words) > 0 && errors.Is(unix.Access(string(words[0]), unix.F_OK), unix.ENOENT) {
			return unix.ENOENT
		}
	} else if len(start) > 0 && !bytes.HasPrefix(start, []byte("\x7fELF")) {
		return unix.ENOEXEC
	}
	return nil
}

func firstBytes(name string) []byte {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	buf := make([]byte, 256)
	n, _ := file.Read(buf)
	return buf[:n]
}

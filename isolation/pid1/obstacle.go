package pid1

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/shebang"
	"github.com/rung/rung/isolation/internal/confine"
	"github.com/rung/rung/isolation/internal/wire"
)

// The kernel says only that permission was denied. The cause is more often a directory on the way than the file.

// obstacle names the first directory on a path that the account may not enter, and says what to do. It returns nothing
// if there is none. The caller has the account's rights.
func (sb *sandbox) obstacle(in tree, name string) string {
	const maxLinks = 40
	here, ahead := "/", strings.Split(name, "/")
	for links := 0; links <= maxLinks; {
		dir, err := in.find(here+"/.", 0)
		if errors.Is(err, unix.EACCES) {
			return sb.describeClosed(in, here)
		} else if err != nil {
			break
		}
		unix.Close(dir)
		if len(ahead) == 0 {
			break
		}
		here, ahead = path.Join(here, ahead[0]), ahead[1:]
		if target := in.readLink(here); target != "" {
			links++
			here, ahead = path.Dir(here), append(strings.Split(target, "/"), ahead...)
			if path.IsAbs(target) {
				here = "/"
			}
		}
	}
	return ""
}

// readLink returns nothing for any other file than a link.
func (t *tree) readLink(name string) string {
	fd, err := t.find(name, unix.O_NOFOLLOW)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	target := make([]byte, unix.PathMax)
	n, _ := unix.Readlinkat(fd, "", target)
	return string(target[:max(n, 0)])
}

func (sb *sandbox) describeClosed(in tree, dir string) string {
	fd, err := in.find(dir, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	stat := describe(fd)
	if sb.mirror != nil && deviceOf(fd) == sb.mirror.stage.device {
		return fmt.Sprintf("the directory %s is closed to the job's user; ask an admin about `mounts` in the agent's configuration", dir)
	}
	closed := fmt.Sprintf("the directory %s (mode %04o, uid %d, gid %d) is closed to %s", dir, stat.Mode&0o7777, stat.Uid, stat.Gid, sb.Account.Name)
	if sb.Account.Person != nil {
		return closed + "; ask its owner for access"
	}
	return closed + fmt.Sprintf(", the account that tasks share; mount it where an admin has set `as_user`, or let everyone through with `chmod o+x %s`", dir)
}

// explainDenied finds why a program may not be run, which may lie with its interpreter.
func (sb *sandbox) explainDenied(denied confine.Denied, dir string) error {
	why := ""
	_ = sb.asAccount(func() error { // Without those rights the launch would not have come this far.
		program := confine.From(dir, denied.Program)
		why = sb.obstacle(sb.tree, program)
		if why != "" {
			return nil
		}
		if fd, err := sb.find(program, 0); err == nil {
			defer unix.Close(fd)
			if words := shebang.Interpreter(wire.FDPath(fd)); words != nil {
				why = sb.obstacle(sb.tree, confine.From(dir, words[0]))
				if why != "" {
					why = fmt.Sprintf("its interpreter is %s, and %s", words[0], why)
				}
			}
		}
		return nil
	})
	switch {
	case why != "":
	case sb.Account.Person != nil:
		why = "it must be a file that " + sb.Account.Name + " may execute (chmod u+rx)"
	default:
		why = "it must be a file that everyone may execute (chmod a+rx)"
	}
	return confine.CannotRun(wire.NotExecutable, denied.Program, "permission denied; "+why)
}

// explain adds the obstacle on a path to an error that denies permission. The caller has the account's rights.
func (sb *sandbox) explain(err error, in tree, name string) error {
	if errors.Is(err, unix.EACCES) {
		if why := sb.obstacle(in, name); why != "" {
			return fmt.Errorf("%w; %s", err, why)
		}
	}
	return err
}

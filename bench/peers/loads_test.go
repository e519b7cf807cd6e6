package peers

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/bench/measure"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image/imagetest"
)

const imageSettings = ", in a cached image that is named by its digest"

// cachedImage holds the host's own /bin/true and its libraries, so that a task does the same work in it.
func cachedImage(b *testing.B, r *measure.Rig) string {
	libraries, err := exec.Command(testenv.Need(b, "ldd"), measure.True).Output()
	measure.Check(b, err)
	var files []imagetest.Entry
	for _, name := range append(strings.Fields(string(libraries)), measure.True, "/etc/ld.so.cache") {
		if filepath.IsAbs(name) {
			data, err := os.ReadFile(name)
			measure.Check(b, err)
			files = append(files, imagetest.File(name[1:], string(data), 0o755))
		}
	}
	image := imagetest.Image(b, imagetest.Layer(b, files...))
	digest, err := image.Digest()
	measure.Check(b, err)
	ref := imagetest.NewRegistry(b).Push(b, "true", image) + "@" + digest.String()
	r.Must("run", "--image", ref, "--", measure.True)
	return ref
}

// connectUsers connects to the RM's socket under a different uid each time, which is how the RM tells its users apart.
func connectUsers(b *testing.B, r *measure.Rig, count int) (users []*client.Client) {
	const firstUID = 200_000
	for i := range count {
		user := r.Client()
		measure.Check(b, syscall.Seteuid(firstUID+i))
		_, err := user.ListNodes(b.Context(), &api.ListNodesRequest{})
		measure.Check(b, syscall.Seteuid(0))
		measure.Check(b, err)
		users = append(users, user)
	}
	return users
}

// bubblewrap is the measure of a new sandbox's namespaces and mounts alone.
func bubblewrap(b *testing.B) *contender {
	program := testenv.Need(b, "bwrap")
	version, err := exec.Command(program, "--version").Output()
	measure.Check(b, err)
	const options = "--unshare-pid --unshare-ipc --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp --tmpfs /run --cap-drop ALL"
	argv := append(append([]string{program}, strings.Fields(options)...), measure.True)
	settings := "`" + options + "`; no cgroup, seccomp filter, directory on disk, logs or stored result"
	return spawning(b, strings.TrimSpace(string(version)), settings, func(int) error { return measure.Spawn(argv...) })
}

package image_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image"
	. "github.com/rung/rung/isolation/image/imagetest"
)

func layerPath(t *testing.T, layout string, of v1.Image) string {
	t.Helper()
	manifest, err := of.Manifest()
	must(t, err)
	return filepath.Join(layout, "blobs/sha256", manifest.Layers[0].Digest.Hex)
}

func TestEveryFormOfLocalImageIsRead(t *testing.T) {
	a, b, store, one, two := holding(t, "a"), holding(t, "b"), newStore(t), t.TempDir(), t.TempDir()
	archive, layout := Archive(t, one, a), Layout(t, one, a)
	must(t, exec.CommandContext(t.Context(), "sh", "-c", `cd "$0" && gzip -k image.tar && tar cf oci.tar -C layout .`, one).Run())
	for ref, want := range map[string]string{
		archive: "a", archive + ".gz": "a", layout: "a", one + "/oci.tar": "a",
		"docker-archive:" + Archive(t, two, a, b) + ":saved:b": "b", "oci:" + Layout(t, two, a, b) + ":b": "b",
	} {
		expectText(t, acquire(t, store, local(ref)), want)
	}
	expectText(t, acquire(t, store, image.Request{Ref: "image.tar", Open: image.Beneath(one, nil)}), "a")
	refused(t, store, local(two+"/layout"), `it holds ["a" "b"]; name one`)
	refused(t, store, local(two+"/image.tar"), "name one of them")
	Archive(t, one, b, a)
	refused(t, store, local(archive), "name one of them") // The file has changed since it was read.
}

func TestWhatIsNotAnImageIsRefused(t *testing.T) {
	dir, store := t.TempDir(), newStore(t)
	must(t, syscall.Mkfifo(dir+"/pipe", 0o644))
	must(t, os.WriteFile(dir+"/text", []byte("FROM debian\n"), 0o644))
	must(t, os.WriteFile(dir+"/export.tar", make([]byte, 1024), 0o644))
	for name, words := range map[string]string{
		"pipe": "not a regular file", "text": "not an archive from `docker save`", "export.tar": "not `docker export`",
		".": "not an OCI layout", "absent": "no such file",
	} {
		refused(t, store, local(filepath.Join(dir, name)), words)
	}
	refused(t, store, image.Request{Ref: Archive(t, dir, holding(t, "a"))}, "a local image must be")
	foreign, err := mutate.ConfigFile(Image(t), &v1.ConfigFile{OS: "linux", Architecture: "s390x"})
	must(t, err)
	refused(t, store, local(Layout(t, dir, foreign)), `built for "linux/s390x"`)
}

func TestNamingAnotherUsersLayerDoesNotGetIt(t *testing.T) {
	private, decoy, store := holding(t, "secret"), holding(t, "decoy"), newStore(t)
	acquire(t, store, local(Layout(t, t.TempDir(), private)))

	forged := Layout(t, t.TempDir(), private)
	must(t, os.Rename(layerPath(t, Layout(t, t.TempDir(), decoy), decoy), layerPath(t, forged, private)))
	refused(t, store, local(forged), "its digest is")

	registry := NewRegistry(t)
	ref := registry.Push(t, "forged", private)
	registry.Intercept(onLayer(t, private, respond(404)))
	refused(t, store, image.Request{Ref: ref}, "does not have it")
}

func TestALocalImageIsReadWithTheTasksRights(t *testing.T) {
	testenv.NeedRoot(t)
	dir, content, store := testenv.ShortDir(t), holding(t, "a"), newStore(t)
	layout := Layout(t, dir, content)
	request := func(user string, groups ...uint32) image.Request {
		return image.Request{Ref: layout, User: user, Open: image.Beneath(dir, &syscall.Credential{Uid: 65534, Gid: 65534, Groups: groups})}
	}
	layer := layerPath(t, layout, content)
	must(t, os.Chmod(layer, 0o640))
	refused(t, store, request("ann"), "permission denied") // Root's own group is no help.
	must(t, os.Chown(layer, 0, 4242))
	expectText(t, acquire(t, store, request("ann", 4242)), "a")
	refused(t, store, request("bob"), "permission denied")

	must(t, os.Remove(layer))
	must(t, os.Symlink(layerPath(t, Layout(t, testenv.ShortDir(t), content), content), layer))
	refused(t, store, request("bob"), "escapes")

	must(t, os.Chmod(layout, 0o700))
	refused(t, store, request("ann", 4242), "permission denied") // Having read it once is not enough.
}

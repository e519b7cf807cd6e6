package wide

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/gzip"

	"github.com/rung/rung/bench/measure"
	"github.com/rung/rung/isolation/image/imagetest"
)

// writeLayer writes a compressed tar of about size bytes. It holds Go's own installation, as many times as that takes,
// and so has real programs and source files.
func writeLayer(b *testing.B, size int64) string {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	measure.Check(b, err)
	tree := os.DirFS(strings.TrimSpace(string(root)))
	file, err := os.Create(filepath.Join(b.TempDir(), "layer.tar.gz"))
	measure.Check(b, err)
	packed := gzip.NewWriter(file)
	archive := tar.NewWriter(packed)
	for round := 0; size > 0; round++ {
		measure.Check(b, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || size <= 0 || !entry.Type().IsRegular() {
				return err
			}
			content, err := fs.ReadFile(tree, name)
			measure.Check(b, err)
			size -= int64(len(content))
			measure.Check(b, archive.WriteHeader(&tar.Header{Name: fmt.Sprintf("opt/go%d/%s", round, name), Mode: 0o644, Size: int64(len(content))}))
			_, err = archive.Write(content)
			return err
		}))
	}
	measure.Check(b, archive.Close())
	measure.Check(b, packed.Close())
	measure.Check(b, file.Close())
	return file.Name()
}

// BenchmarkColdPull has an image whose one large layer unpacks to a size in MB, in a registry on loopback.
func BenchmarkColdPull(b *testing.B) {
	eachSize(b, []int{50, 1000}, func(b *testing.B, size int) {
		file := writeLayer(b, int64(size)*1e6)
		layer, err := tarball.LayerFromFile(file)
		measure.Check(b, err)
		image := imagetest.NewRegistry(b).Push(b, "team/app:1", imagetest.Busybox(b, layer))
		r := measure.NewRig(b, "")
		shell(b, `sync -f "$1"`, file)
		baseline := shell(b, `tar -xzf "$1" -C "$2"; sync -f "$2"`, file, b.TempDir())
		took := rung(r.Cluster, "run", "--image", image, "--", "test", "-f", "/opt/go0/VERSION")
		compare(fmt.Sprintf("a cold pull of %d MB", size), took, "tar -xz and sync", baseline)
	})
}

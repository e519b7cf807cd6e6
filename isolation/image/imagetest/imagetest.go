// Package imagetest builds images for tests, and offers them from a registry on loopback, a layout or an archive.
package imagetest

import (
	"archive/tar"
	"bytes"
	"crypto/tls"
	"debug/elf"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image"
)

// Entry is a member of a layer.
type Entry struct {
	Header tar.Header
	Data   string
}

// File returns a regular file.
func File(path, data string, mode int64) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: mode, Size: int64(len(data))}, data}
}

// Special returns an entry without data, of a kind such as tar.TypeDir. Only links have a target.
func Special(kind byte, path, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: kind, Name: path, Linkname: target, Mode: 0o700}}
}

// Self is the account that the test runs as, which is the only owner that a test without root can give files to.
func Self() image.Owner { return image.Owner{UID: os.Getuid(), GID: os.Getgid()} }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Layer returns a layer of exactly these entries, however wrong they are.
func Layer(t testing.TB, entries ...Entry) v1.Layer {
	t.Helper()
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, entry := range entries {
		check(t, archive.WriteHeader(&entry.Header))
		_, err := io.WriteString(archive, entry.Data)
		check(t, err)
	}
	check(t, archive.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data.Bytes())), nil })
	check(t, err)
	return layer
}

// Image returns an image for this host, with PATH=/bin and FROM_IMAGE=yes, and /etc as its working directory.
func Image(t testing.TB, layers ...v1.Layer) v1.Image {
	t.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: []string{"PATH=/bin", "FROM_IMAGE=yes"}, WorkingDir: "/etc"},
	})
	check(t, err)
	image, err = mutate.AppendLayers(image, layers...)
	check(t, err)
	return image
}

// Busybox returns an Image of the host's busybox, with all its commands in /bin and "busybox" in
// /etc/image-name, beneath any further layers. It ends the test if there is no static busybox.
func Busybox(t testing.TB, more ...v1.Layer) v1.Image {
	t.Helper()
	path := testenv.Need(t, "busybox")
	program, err := os.ReadFile(path)
	check(t, err)
	if file, err := elf.NewFile(bytes.NewReader(program)); err != nil || file.Section(".interp") != nil {
		testenv.Missing(t, path+" is not statically linked; install busybox-static")
	}
	commands, err := exec.CommandContext(t.Context(), path, "--list").Output()
	check(t, err)
	entries := []Entry{File("bin/busybox", string(program), 0o755), File("etc/image-name", "busybox\n", 0o644)}
	for command := range strings.FieldsSeq(string(commands)) {
		if command != "busybox" {
			entries = append(entries, Special(tar.TypeSymlink, "bin/"+command, "busybox"))
		}
	}
	return Image(t, append([]v1.Layer{Layer(t, entries...)}, more...)...)
}

// Registry serves images on loopback until the test ends.
type Registry struct {
	// Host is its address and port.
	Host        string
	Certificate tls.Certificate

	transport http.RoundTripper
	intercept atomic.Pointer[Interceptor]
}

// Interceptor sees a request first. It may block, and reports whether it has answered.
type Interceptor func(http.ResponseWriter, *http.Request) bool

// NewRegistry starts an empty registry.
func NewRegistry(t testing.TB) *Registry { return newRegistry(t, nil) }

// NewSecureRegistry starts one that speaks only TLS. Its Certificate signs itself, and may also serve a client.
func NewSecureRegistry(t testing.TB) *Registry {
	return newRegistry(t, &tls.Config{ClientAuth: tls.RequestClientCert})
}

func newRegistry(t testing.TB, secure *tls.Config) *Registry {
	t.Helper()
	r := &Registry{}
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if intercept := r.intercept.Load(); intercept == nil || !(*intercept)(w, request) {
			handler.ServeHTTP(w, request)
		}
	}))
	server.TLS = secure
	if secure == nil {
		server.Start()
	} else {
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		r.Certificate = server.TLS.Certificates[0]
	}
	r.transport = server.Client().Transport
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.Host = server.Listener.Addr().String()
	return r
}

// Intercept applies to every later request.
func (r *Registry) Intercept(intercept Interceptor) { r.intercept.Store(&intercept) }

// RequirePassword makes the repositories whose names have a prefix private from now on.
func (r *Registry) RequirePassword(repositoryPrefix, password string) {
	r.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		_, given, _ := request.BasicAuth()
		refused := given != password && (request.URL.Path == "/v2/" || strings.HasPrefix(request.URL.Path, "/v2/"+repositoryPrefix))
		if refused {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		return refused
	})
}

// SaveLogin writes into dir the file that `docker login` would.
func (r *Registry) SaveLogin(t testing.TB, dir, password string) {
	t.Helper()
	auth := base64.StdEncoding.EncodeToString([]byte("someone:" + password))
	check(t, os.MkdirAll(dir, 0o700))
	check(t, os.WriteFile(filepath.Join(dir, "config.json"), fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, r.Host, auth), 0o600))
}

// Push stores an image under a name such as "team/app:1", and returns its full reference.
func (r *Registry) Push(t testing.TB, as string, image v1.Image) string {
	t.Helper()
	ref, err := name.ParseReference(r.Host + "/" + as)
	check(t, err)
	check(t, remote.Write(ref, image, remote.WithTransport(r.transport)))
	return ref.String()
}

// Archive writes the images into dir as `docker save` does, tagged saved:a, saved:b and so on, and returns the path.
func Archive(t testing.TB, dir string, images ...v1.Image) string {
	t.Helper()
	tagged := map[name.Tag]v1.Image{}
	for i, image := range images {
		tag, err := name.NewTag("saved:" + string(rune('a'+i)))
		check(t, err)
		tagged[tag] = image
	}
	path := filepath.Join(dir, "image.tar")
	check(t, tarball.MultiWriteToFile(path, tagged))
	return path
}

// Layout writes the images into dir as an OCI layout, tagged a, b and so on, and returns the path.
func Layout(t testing.TB, dir string, images ...v1.Image) string {
	t.Helper()
	path, err := layout.Write(filepath.Join(dir, "layout"), empty.Index)
	check(t, err)
	for i, image := range images {
		tag := map[string]string{"org.opencontainers.image.ref.name": string(rune('a' + i))}
		check(t, path.AppendImage(image, layout.WithAnnotations(tag)))
	}
	// The library writes layers for their owner alone.
	blobs, err := filepath.Glob(filepath.Join(string(path), "blobs", "*", "*"))
	check(t, err)
	for _, blob := range blobs {
		check(t, os.Chmod(blob, 0o644))
	}
	return string(path)
}

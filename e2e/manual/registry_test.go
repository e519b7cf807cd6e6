package manual

import (
	"archive/tar"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image/imagetest"
)

// newRegistry returns a server that holds the images, and has yet to listen. For each of their registries it leaves
// certs.d/HOST/ca.crt in scratch, from which the prelude learns to find and trust it.
func newRegistry(t *testing.T, scratch string, images []string) *httptest.Server {
	t.Helper()
	registry, image := imagetest.NewRegistry(t), pythonImage(t)
	var hosts []string
	for _, reference := range images {
		tag, err := name.NewTag(reference)
		must(t, err)
		registry.Push(t, tag.RepositoryStr()+":"+tag.TagStr(), image)
		hosts = append(hosts, tag.RegistryStr())
	}
	registry.RequirePassword("team/app", "secret")

	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{DNSNames: hosts, NotAfter: time.Now().Add(24 * time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	for _, host := range hosts {
		dir := filepath.Join(scratch, "certs.d", host)
		must(t, os.MkdirAll(dir, 0o755))
		must(t, os.WriteFile(filepath.Join(dir, "ca.crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o644))
	}

	server := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Host}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	t.Cleanup(server.Close)
	return server
}

// serveHTTPS starts a server on port 443 of the calling thread's network.
func serveHTTPS(server *httptest.Server) error {
	listener, err := net.Listen("tcp", "127.0.0.1:443")
	if err != nil {
		return err
	}
	_ = server.Listener.Close() // It was never used.
	server.Listener = listener
	server.StartTLS()
	return nil
}

var library = regexp.MustCompile(`/\S+`)

// listModules prints the file of the module os, and then those of the others that Python needs in order to start.
const listModules = `import encodings.ascii, linecache, os, site, sys
others = {getattr(module, "__file__", None) for module in list(sys.modules.values())} - {None, os.__file__}
print(os.__file__, *sorted(others))`

// pythonImage holds just enough of the host's Python to start, under /usr/local as in Docker's image, and humanize.
func pythonImage(t *testing.T) v1.Image {
	t.Helper()
	python, err := filepath.EvalSymlinks(testenv.Need(t, "/usr/bin/python3"))
	must(t, err)
	listed, err := exec.CommandContext(t.Context(), python, "-I", "-S", "-c", listModules).Output()
	must(t, err)
	// Python looks for its modules at the same place relative to its prefix, which is in lib or lib64.
	modules := strings.Fields(string(listed))
	moved := func(path string) string { return "usr/local" + strings.TrimPrefix(path, "/usr") }
	to := moved(filepath.Dir(modules[0]))
	entries := []imagetest.Entry{imagetest.Special(tar.TypeDir, to+"/lib-dynload", "")}
	add := func(source, path string) {
		data, err := os.ReadFile(source)
		must(t, err)
		entries = append(entries, imagetest.File(path, string(data), 0o755))
	}
	add(python, "usr/local/bin/python")
	add("testdata/humanize/humanize.py", to+"/humanize.py")
	for _, module := range modules {
		add(module, moved(module))
	}
	libraries, err := exec.CommandContext(t.Context(), "ldd", python).Output()
	must(t, err)
	for _, path := range library.FindAllString(string(libraries), -1) {
		add(path, path[1:])
	}
	image, err := mutate.Config(imagetest.Image(t, imagetest.Layer(t, entries...)), v1.Config{
		Env: []string{"PATH=/usr/local/bin"},
		Cmd: []string{"python", "-c", "print('Hello from the app')"},
	})
	must(t, err)
	return image
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

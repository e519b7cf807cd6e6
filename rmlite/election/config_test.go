package election

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/rmlite/store"
)

func TestABadConfigurationNamesItsFault(t *testing.T) {
	plain, secure := []string{"http://127.0.0.1:1"}, []string{"https://127.0.0.1:1"}
	for words, config := range map[string]EtcdConfig{
		"no endpoints":          {},
		"not a URL":             {Endpoints: []string{"127.0.0.1:1"}},
		"me:xxxxx@":             {Endpoints: []string{"http://me:secret@127.0.0.1:1"}},
		"mix":                   {Endpoints: append(plain, secure...)},
		"write https://":        {Endpoints: plain, CAFile: "ca.pem"},
		"absent.pem":            {Endpoints: secure, CAFile: "absent.pem"},
		"both or neither":       {Endpoints: plain, Username: "me"},
		"password_file: absent": {Endpoints: plain, Username: "me", PasswordFile: "absent"},
	} {
		_, err := JoinEtcd(t.Context(), config, Member{}, false)
		wantMention(t, err, words)
	}
}

// selfSigned writes a certificate for loopback that is its own authority.
func selfSigned(t *testing.T) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "rung"}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	dir := t.TempDir()
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	check(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	check(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return certFile, keyFile
}

func leadAndCommit(t *testing.T, config EtcdConfig) {
	t.Helper()
	e, err := JoinEtcd(t.Context(), config, Member{Name: "a"}, false)
	check(t, err)
	defer e.Close()
	term, err := e.Campaign(t.Context())
	check(t, err)
	s, err := store.OpenEtcd(t.Context(), e.Client(), e.Prefix(), term.Guard, nil)
	check(t, err)
	defer s.Close()
	check(t, s.Commit(t.Context(), []store.Op{{Key: "k", Value: []byte("v")}}))
	_, err = s.Size(t.Context())
	check(t, err)
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	plain := testenv.Etcd(t, 1)[0]
	secure := strings.Replace(plain.URL, "http:", "https:", 1)
	plain.Kill()
	plain.Start("--listen-client-urls", secure, "--advertise-client-urls", secure,
		"--cert-file", cert, "--key-file", key, "--trusted-ca-file", cert, "--client-cert-auth")
	config := EtcdConfig{Endpoints: []string{secure}, CAFile: cert, CertFile: cert, KeyFile: key}
	leadAndCommit(t, config)

	config.CAFile, _ = selfSigned(t)
	testenv.Eventually(t, "the cause to be named", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := JoinEtcd(ctx, config, Member{}, false)
		return err != nil && strings.Contains(err.Error(), "unknown authority")
	})
}

func TestAUserWithRightsToItsPrefixAlone(t *testing.T) {
	t.Parallel()
	config := EtcdConfig{Endpoints: testenv.Etcd(t, 1, "--bcrypt-cost", "4").Endpoints()}
	admin, err := config.connect(t.Context())
	check(t, err)
	defer admin.Close()
	ctx := t.Context()
	for _, name := range []string{"root", "rung"} {
		_, noUser := admin.UserAdd(ctx, name, "secret")
		_, noRole := admin.RoleAdd(ctx, name)
		_, noGrant := admin.UserGrantRole(ctx, name, name)
		check(t, errors.Join(noUser, noRole, noGrant))
	}
	_, err = admin.RoleGrantPermission(ctx, "rung", "/rung/", "/rung0", clientv3.PermissionType(clientv3.PermReadWrite))
	check(t, err)
	_, err = admin.AuthEnable(ctx)
	check(t, err)

	config.Username, config.PasswordFile = "rung", filepath.Join(t.TempDir(), "password")
	check(t, os.WriteFile(config.PasswordFile, []byte("\ufeffsecret\r\n"), 0o600))
	leadAndCommit(t, config)

	config.Prefix = "/other"
	_, err = JoinEtcd(ctx, config, Member{}, false)
	wantMention(t, err, "permission denied")
	check(t, os.WriteFile(config.PasswordFile, []byte("wrong"), 0o600))
	_, err = JoinEtcd(ctx, config, Member{}, false)
	wantMention(t, err, "invalid user ID or password")
}

// Package pki is the cryptography of a cluster's trust: its certificate authority, the TLS settings of both ends,
// and the text of join tokens. It does no I/O.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"slices"
	"time"
)

const (
	// RMName is the one host name in every RM's certificate, whatever its address.
	RMName = "rung-rm"
	// Backdating lets a host whose clock is behind accept a new certificate.
	Backdating     = 24 * time.Hour
	authorityYears = 100
)

// Authority signs a cluster's certificates.
type Authority struct {
	Certificate *x509.Certificate
	key         crypto.PrivateKey
	roots       *x509.CertPool
}

// NewKey makes a private key, in PEM.
func NewKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

func parseKey(text []byte) (*ecdsa.PrivateKey, error) {
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(*ecdsa.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, errors.New("the private key is damaged")
}

// EncodeCertificate turns DER into PEM.
func EncodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// ParseCertificate reads one in PEM.
func ParseCertificate(text []byte) (*x509.Certificate, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("the certificate is damaged")
	}
	return x509.ParseCertificate(block.Bytes)
}

// NewAuthority makes an authority, as the PEM that ParseAuthority reads.
func NewAuthority(now time.Time) ([]byte, error) {
	text, err := NewKey()
	if err != nil {
		return nil, err
	}
	key, err := parseKey(text)
	if err != nil {
		return nil, err
	}
	self := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Rung cluster " + rand.Text()[:8]},
		NotBefore: now.Add(-Backdating), NotAfter: now.AddDate(authorityYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, self, self, key.Public(), key)
	return append(text, EncodeCertificate(der)...), err
}

// ParseAuthority reads a key and its certificate.
func ParseAuthority(text []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(text, text)
	if err != nil {
		return nil, err
	}
	return &Authority{Certificate: pair.Leaf, key: pair.PrivateKey, roots: poolOf(pair.Leaf)}, nil
}

func poolOf(root *x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(root)
	return pool
}

// Issue certifies the key of a node or a person, and returns DER. The certificate is of no use to a server.
func (a *Authority) Issue(key crypto.PublicKey, role, name string, now, expires time.Time) ([]byte, error) {
	return x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:   pkix.Name{CommonName: name, OrganizationalUnit: []string{role}},
		NotBefore: now.Add(-Backdating), NotAfter: expires,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, a.Certificate, key, a.key)
}

// IssueRM makes an RM's key and certificate. They last as long as the authority, since the RM holds its key anyway.
func (a *Authority) IssueRM() (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: RMName}, DNSNames: []string{RMName},
		NotBefore: a.Certificate.NotBefore, NotAfter: a.Certificate.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, a.Certificate, key.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der, a.Certificate.Raw}, PrivateKey: key}, err
}

// VerifyCaller checks that the authority issued a certificate to a node or a person, and that it has not expired.
func (a *Authority) VerifyCaller(leaf *x509.Certificate, now time.Time) error {
	_, err := leaf.Verify(x509.VerifyOptions{Roots: a.roots, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	return err
}

// NewRequest asks for a key in PEM to be certified.
func NewRequest(keyText []byte) ([]byte, error) {
	key, err := parseKey(keyText)
	if err != nil {
		return nil, err
	}
	return x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
}

// ParseRequest returns the key of a request whose maker holds it, and the key's id.
func ParseRequest(der []byte) (key crypto.PublicKey, id string, err error) {
	request, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return nil, "", err
	}
	if key, ok := request.PublicKey.(*ecdsa.PublicKey); !ok || key.Curve != elliptic.P256() {
		return nil, "", errors.New("the key must be ECDSA P-256")
	}
	// The id is of the key as a certificate will hold it, however the request encoded it.
	encoded, err := x509.MarshalPKIXPublicKey(request.PublicKey)
	return request.PublicKey, ID(encoded), errors.Join(err, request.CheckSignature())
}

// ID names a public key or a token's secret, and gives neither away.
func ID(material []byte) string {
	sum := sha256.Sum256(material)
	return hex.EncodeToString(sum[:])
}

// Pin is the SHA-256 of an authority's certificate.
type Pin [sha256.Size]byte

// PinOf returns the pin of an authority's certificate in DER.
func PinOf(der []byte) Pin { return sha256.Sum256(der) }

// ErrOtherCluster says that a server is not vouched for by the pinned authority.
var ErrOtherCluster = errors.New("the server is not an RM of the cluster that made this token or certificate")

// ClientConfig trusts only the RMs of the authority with a pin. own gives the caller's certificate, and may be nil.
func ClientConfig(pin Pin, own func() *tls.Certificate) *tls.Config {
	config := &tls.Config{
		MinVersion: tls.VersionTLS13,
		// This turns off the check by host name and the system's roots. VerifyConnection takes its place.
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return verifyRM(pin, state.PeerCertificates) },
	}
	if own != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own(), nil }
	}
	return config
}

func verifyRM(pin Pin, chain []*x509.Certificate) error {
	root := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return PinOf(c.Raw) == pin })
	if root < 0 {
		return ErrOtherCluster
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: poolOf(chain[root]), DNSName: RMName})
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return errors.New("this host's clock is outside the life of the RM's certificate; set the clock")
	} else if err != nil {
		return ErrOtherCluster
	}
	return nil
}

// ServerConfig asks callers for a certificate, and lets any through whose key the caller holds, so that Join can be
// called and a refusal can be put in words. The server must call VerifyCaller.
func ServerConfig(own *tls.Certificate) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{*own},
		ClientAuth: tls.RequestClientCert, SessionTicketsDisabled: true,
	}
}

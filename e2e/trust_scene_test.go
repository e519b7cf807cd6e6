package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/credential"
	"github.com/rung/rung/internal/pki"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/internal/testenv"
)

// accessScene is a cluster with a caller of every kind, and two jobs of one user that run on one node.
type accessScene struct {
	address  string
	security map[string]*tls.Config
	callers  map[string]*rmconn.Conn
	// attempt is the first job's, and hash that of its file. otherHash is that of the second job's.
	attempt         *api.AttemptID
	hash, otherHash string
}

func newAccessScene(t *testing.T) *accessScene {
	c, address := tlsCluster(t, "certificate_lifetime: "+testenv.Brief.String())
	s := &accessScene{address: address, security: map[string]*tls.Config{}, callers: map[string]*rmconn.Conn{}}
	c.Login("expired", "--admin")
	rm := c.Daemon("rm")
	rm.Configure("")
	rm.Signal(syscall.SIGHUP)
	testenv.Eventually(t, "the RM to reload", func() bool { return strings.Contains(rm.Log(), "configuration reloaded") })

	owner := c.Login("owner")
	c.Login("other-user")
	c.Login("admin", "--admin")
	c.Login("revoked", "--admin")
	c.Must("revoke", "--user", "revoked")
	for _, user := range []string{"owner", "other-user", "admin", "revoked", "expired"} {
		s.security[user] = loadCredential(t, c.LoginFile(user)).TLS()
	}
	s.security["node"] = loadCredential(t, credential.NodeFile(c.JoinAgent("node", "").Dir)).TLS()
	mustJoin(c, "other-node", "--name", "other-node", c.Token())
	s.security["other-node"] = loadCredential(t, credential.NodeFile(c.Dir+"/other-node")).TLS()
	s.security["no-certificate"] = s.security["admin"].Clone()
	s.security["no-certificate"].GetClientCertificate = nil
	s.security["foreign"] = s.foreign(t)
	for name, security := range s.security {
		// Whatever a caller says of itself, it is what its certificate says.
		s.callers[name] = dialRaw(t, address, security, api.NodeKey, "node")
	}

	var token, otherToken string
	s.attempt, token, s.hash = s.startMaster(owner, "first")
	_, otherToken, s.otherHash = s.startMaster(owner, "second")
	s.callers["job"] = dialRaw(t, address, s.security["node"], api.TokenKey, token)
	s.callers["other-job"] = dialRaw(t, address, s.security["node"], api.TokenKey, otherToken)
	s.callers["token-only"] = dialRaw(t, address, s.security["no-certificate"], api.TokenKey, token)

	expires := loadCredential(t, c.LoginFile("expired")).Expires()
	testenv.Eventually(t, "a certificate to expire", func() bool { return time.Since(expires) > time.Second })
	return s
}

func (s *accessScene) certificateOf(caller string) *tls.Certificate {
	own, _ := s.security[caller].GetClientCertificate(nil) // It never fails.
	return own
}

// foreign has the admin's own key, name and role, from another authority.
func (s *accessScene) foreign(t *testing.T) *tls.Config {
	text, err := pki.NewAuthority(time.Now())
	if err != nil {
		t.Fatal(err)
	}
	other, err := pki.ParseAuthority(text)
	if err != nil {
		t.Fatal(err)
	}
	own := s.certificateOf("admin")
	der, err := other.Issue(own.Leaf.PublicKey, "admin", "admin", time.Now(), own.Leaf.NotAfter)
	if err != nil {
		t.Fatal(err)
	}
	security := s.security["no-certificate"].Clone()
	security.Certificates = []tls.Certificate{{Certificate: [][]byte{der, other.Certificate.Raw}, PrivateKey: own.PrivateKey}}
	return security
}

// startMaster runs a job with a file, and returns its attempt, its token and the file's hash.
func (s *accessScene) startMaster(owner *harness.Cluster, name string) (attempt *api.AttemptID, token, hash string) {
	owner.WriteFile(name, "private to the "+name)
	job := owner.Submit(owner.WriteFile(name+".yaml",
		fmt.Sprintf("files: [%s]\nstages: [{name: main, master: true, command: 'echo $RUNG_TOKEN; sleep 600'}]", name)))
	testenv.Eventually(owner.T, "the job's token", func() bool {
		token = strings.TrimSpace(owner.Rung("logs", job).Stdout)
		return token != ""
	})
	key, _, _ := strings.Cut(token, ".")
	attempt, err := api.ParseKey(key)
	if err != nil {
		owner.T.Fatal(err)
	}
	spec, err := api.NewJobsClient(s.callers["owner"]).GetSpec(owner.T.Context(), &api.JobRef{Job: attempt.Job})
	if err != nil {
		owner.T.Fatal(err)
	}
	return attempt, token, spec.Files[0].Hash
}

func (s *accessScene) hashGrantsNothing(t *testing.T) {
	if err := callRaw(t, s.callers["node"], "Nodes/Fetch", &api.FetchRequest{Attempt: s.attempt, Hash: s.otherHash}); status.Code(err) != codes.PermissionDenied {
		t.Errorf("a node fetched a file that is not the attempt's: %v", err)
	}
	for caller, lacks := range map[string]int{"owner": 0, "other-user": 1} {
		missing, err := api.NewJobsClient(s.callers[caller]).MissingFiles(t.Context(), &api.Hashes{Hashes: []string{s.hash}})
		if err != nil || len(missing.Hashes) != lacks {
			t.Errorf("%s lacks %v (%v), want %d", caller, missing, err, lacks)
		}
	}
	spec := &api.JobSpec{Files: []*api.File{{Name: "first", Hash: s.hash}}, Stages: []*api.StageSpec{{Name: "main", Command: []string{"cat", "first"}}}}
	err := callRaw(t, s.callers["other-user"], "Jobs/Submit", &api.SubmitRequest{RequestId: "r", Spec: spec})
	if !strings.Contains(fmt.Sprint(err), "has not uploaded") {
		t.Errorf("a job named another user's file: %v", err)
	}
}

func (s *accessScene) protocolsAreChecked(t *testing.T) {
	conn, err := grpc.NewClient(s.address, grpc.WithTransportCredentials(credentials.NewTLS(s.security["owner"])))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for _, try := range []struct {
		protocol     int
		call, advice string
	}{
		{api.Protocol + 1, "Cluster/ListRMs", "upgrade the RM first"},
		{0, "Cluster/ListRMs", "upgrade Rung on the caller's host"},
		{api.Protocol, "Cluster/YetToCome", "upgrade the RM first"},
	} {
		ctx := metadata.AppendToOutgoingContext(t.Context(), api.ProtocolKey, strconv.Itoa(try.protocol))
		if err := conn.Invoke(ctx, "/rung.v1."+try.call, &emptypb.Empty{}, &emptypb.Empty{}); !strings.Contains(fmt.Sprint(err), try.advice) {
			t.Errorf("%s in protocol %d: %v, want %q", try.call, try.protocol, err, try.advice)
		}
	}
}

// nobodyPosesAsAnRM serves each holder's certificate with the cluster's real authority behind it.
func (s *accessScene) nobodyPosesAsAnRM(t *testing.T) {
	caller := s.security["owner"].Clone()
	caller.NextProtos = []string{"h2"}
	rm, err := tls.Dial("tcp", s.address, caller)
	if err != nil {
		t.Fatal(err)
	}
	defer rm.Close()
	for _, holder := range []string{"admin", "node"} {
		own := *s.certificateOf(holder)
		own.Certificate = [][]byte{own.Certificate[0], rm.ConnectionState().PeerCertificates[1].Raw}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server := grpc.NewServer(grpc.Creds(credentials.NewTLS(pki.ServerConfig(&own))))
		go func() { _ = server.Serve(listener) }()
		err = callRaw(t, dialRaw(t, listener.Addr().String(), s.security["owner"]), "Cluster/ListRMs", &emptypb.Empty{})
		if server.Stop(); !strings.Contains(fmt.Sprint(err), pki.ErrOtherCluster.Error()) {
			t.Errorf("with the certificate of %s: %v", holder, err)
		}
	}
	caller.MinVersion, caller.MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	if _, err := tls.Dial("tcp", s.address, caller); err == nil {
		t.Error("the RM speaks TLS 1.2")
	}
}

// Package mastertest plays an application's master in tests and benchmarks, over the real protocols.
package mastertest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/launch"
	"github.com/rung/rung/yarn/master"
	"github.com/rung/rung/yarn/rpc"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Submit gives a manifest's application an id, and submits it with some files, as the gateway would.
func Submit(t testing.TB, rm *client.Client, manifest *app.Manifest, files ...string) ids.Application {
	t.Helper()
	id, request, err := Prepare(t.Context(), rm, manifest, t.TempDir(), files...)
	check(t, err)
	_, err = rm.JobsClient.Submit(t.Context(), request)
	check(t, err)
	return id
}

// Prepare does all of Submit but its last call. It writes the manifest to a directory.
func Prepare(ctx context.Context, rm *client.Client, manifest *app.Manifest, dir string, files ...string) (ids.Application, *api.SubmitRequest, error) {
	ticket, err := rm.NewTicket(ctx, &emptypb.Empty{})
	if err != nil {
		return ids.Application{}, nil, err
	}
	id := ids.Application{Cluster: 1, Number: int32(ticket.Job)}
	manifest.Submission.ApplicationId = id.Proto()
	spec, err := app.JobSpec(manifest.Submission)
	if err != nil {
		return id, nil, err
	}
	if !spec.Attached {
		data, err := manifest.Encode()
		path := filepath.Join(dir, app.ManifestFile)
		if err := cmp.Or(err, os.WriteFile(path, data, 0o644)); err != nil {
			return id, nil, err
		}
		files = append(files, path)
	}
	submission := client.NewSubmission(spec)
	if err := submission.AddFile(files...); err != nil {
		return id, nil, err
	}
	return id, &api.SubmitRequest{RequestId: ticket.RequestId, Spec: spec}, rm.UploadFiles(ctx, submission)
}

// A Gateway serves unmanaged masters until the test ends.
type Gateway struct {
	*master.Host
	Address string
	rm      *client.Client
}

// NewGateway listens on a port of its own.
func NewGateway(t testing.TB, rm *client.Client) *Gateway {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	check(t, err)
	host := master.NewHost(listener.Addr().(*net.TCPAddr).Port)
	server := rpc.NewServer(rpc.Config{Password: host.Password})
	host.Handle(server)
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(t.Context(), listener) })
	t.Cleanup(serving.Wait)
	return &Gateway{host, listener.Addr().String(), rm}
}

// Unmanaged submits an application, and returns its master, registered. resources is as in a manifest.
func (g *Gateway) Unmanaged(t testing.TB, resources map[string]string, files ...string) *Master {
	t.Helper()
	manifest := &app.Manifest{Submission: &hadooppb.ApplicationSubmissionContext{UnmanagedAm: new(true)}, Resources: resources}
	id := Submit(t, g.rm, manifest, files...)
	check(t, g.ServeUnmanaged(t.Context(), g.rm, manifest))
	return Register(t, id, g.Address, g.Token(id))
}

// A Master is registered. One goroutine may call Allocate, while others start and stop containers.
type Master struct {
	ID    ids.Application
	Token *hadooppb.Token
	// Registration is the response to registering.
	Registration *hadooppb.RegisterApplicationMasterResponse
	// ResponseID goes with the next heartbeat.
	ResponseID int32
	*rpc.Client

	ctx        context.Context
	nodeTokens sync.Map
}

// Register connects to a sidecar or a gateway.
func Register(t testing.TB, id ids.Application, address string, token *hadooppb.Token) *Master {
	t.Helper()
	m, err := Connect(t.Context(), id, address, token)
	check(t, err)
	t.Cleanup(func() { m.Close() })
	return m
}

// Connect is Register for a caller that expects faults. The master's calls end with ctx, and the caller closes it.
func Connect(ctx context.Context, id ids.Application, address string, token *hadooppb.Token) (*Master, error) {
	connection, err := rpc.Dial(ctx, address, rpc.MasterProtocol, token)
	if err != nil {
		return nil, err
	}
	m := &Master{ID: id, Token: token, Registration: &hadooppb.RegisterApplicationMasterResponse{}, Client: connection, ctx: ctx}
	request := &hadooppb.RegisterApplicationMasterRequest{Host: new("master.example"), RpcPort: new(int32(7077))}
	if err := m.Call(m.ctx, "registerApplicationMaster", request, m.Registration); err != nil {
		connection.Close()
		return nil, err
	}
	return m, nil
}

// Job is the number of the application's job, as a command takes it.
func (m *Master) Job() string { return strconv.Itoa(int(m.ID.Number)) }

// Size is so many MiB and one core.
func Size(memory int64) *hadooppb.Resource {
	return &hadooppb.Resource{Memory: &memory, VirtualCores: new(int32(1))}
}

// Ask is for count containers of 1 GiB and one core at a place: a host, a rack or "*".
func Ask(place string, count int32) *hadooppb.ResourceRequest {
	return &hadooppb.ResourceRequest{ResourceName: &place, NumContainers: &count, Capability: Size(1024)}
}

// Allocate is one heartbeat.
func (m *Master) Allocate(request *hadooppb.AllocateRequest) (*hadooppb.AllocateResponse, error) {
	request.ResponseId = new(m.ResponseID)
	response := &hadooppb.AllocateResponse{}
	if err := m.Call(m.ctx, "allocate", request, response); err != nil {
		return nil, err
	}
	m.ResponseID = response.GetResponseId()
	for _, token := range response.NmTokens {
		m.nodeTokens.Store(token.NodeId.GetHost(), token.Token)
	}
	return response, nil
}

// Finish ends the application.
func (m *Master) Finish(final hadooppb.FinalApplicationStatus, diagnostics string) error {
	request := &hadooppb.FinishApplicationMasterRequest{FinalApplicationStatus: &final, Diagnostics: &diagnostics}
	return m.Call(m.ctx, "finishApplicationMaster", request, &hadooppb.FinishApplicationMasterResponse{})
}

// NodeToken is the token that came with the first container on a container's node.
func (m *Master) NodeToken(c *hadooppb.Container) *hadooppb.Token {
	stored, _ := m.nodeTokens.Load(c.NodeId.GetHost())
	token, _ := stored.(*hadooppb.Token)
	return token
}

// Dial connects to a container's node as Hadoop does, which reads the node's id as part of a URI.
func (m *Master) Dial(c *hadooppb.Container) (*rpc.Client, error) {
	node, err := url.Parse(fmt.Sprintf("node://%s:%d", c.NodeId.GetHost(), c.NodeId.GetPort()))
	if err != nil {
		return nil, err
	}
	return rpc.Dial(m.ctx, node.Host, rpc.ContainerProtocol, m.NodeToken(c))
}

// CallNode makes one call on a connection of its own, as Hadoop does.
func (m *Master) CallNode(c *hadooppb.Container, method string, request, response proto.Message) error {
	node, err := m.Dial(c)
	if err != nil {
		return err
	}
	defer node.Close()
	return node.Call(m.ctx, method, request, response)
}

// Start starts a container.
func (m *Master) Start(c *hadooppb.Container, launch *hadooppb.ContainerLaunchContext) error {
	start := &hadooppb.StartContainerRequest{ContainerToken: c.ContainerToken, ContainerLaunchContext: launch}
	request, response := &hadooppb.StartContainersRequest{StartContainerRequest: []*hadooppb.StartContainerRequest{start}}, &hadooppb.StartContainersResponse{}
	err := m.CallNode(c, "startContainers", request, response)
	return cmp.Or(err, firstFailure(response.FailedRequests))
}

// Stop stops a container.
func (m *Master) Stop(c *hadooppb.Container) error {
	response := &hadooppb.StopContainersResponse{}
	err := m.CallNode(c, "stopContainers", &hadooppb.StopContainersRequest{ContainerId: []*hadooppb.ContainerId{c.Id}}, response)
	return cmp.Or(err, firstFailure(response.FailedRequests))
}

func firstFailure(failures []*hadooppb.ContainerExceptionMap) error {
	if len(failures) == 0 {
		return nil
	}
	return &rpc.Error{Class: rpc.Class(failures[0].Exception.GetClassName()), Message: failures[0].Exception.GetMessage()}
}

// Shell is a launch that runs a script of bash just as it is written, but for YARN's placeholders.
func Shell(script string) *hadooppb.ContainerLaunchContext {
	return &hadooppb.ContainerLaunchContext{Command: []string{launch.Literal(script)}}
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/rmconn"
)

// Tasks must not use up the agent's descriptors or memory.
const (
	maxTaskConnections = 2048
	// maxTaskCalls is for all of the node's tasks together. Each call can hold one message.
	maxTaskCalls   = 1024
	maxTaskMessage = jobspec.MaxSpecBytes + 64*resource.KiB
)

// listenForTasks makes the socket that tasks find at api.DefaultSocket.
func listenForTasks(shared string) (net.Listener, error) {
	dir, err := os.Open(shared)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	// A socket's path is limited to 108 bytes, and the agent's directory is not.
	path := fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(api.DefaultSocket))
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return netutil.LimitListener(listener, maxTaskConnections), nil
}

// serveTasks passes tasks' calls on to the RM, so that a task needs neither its address nor a certificate.
func (a *Agent) serveTasks(ctx context.Context) {
	calls := semaphore.NewWeighted(maxTaskCalls)
	server := grpc.NewServer(
		grpc.MaxConcurrentStreams(maxTaskCalls/8), grpc.MaxRecvMsgSize(int(maxTaskMessage)), grpc.WaitForHandlers(true),
		// By default gRPC hangs up on a client that pings during a silent call, as Rung's does every 10 s.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Nanosecond, PermitWithoutStream: true}),
		grpc.UnknownServiceHandler(func(_ any, task grpc.ServerStream) error {
			if !calls.TryAcquire(1) {
				return status.Errorf(codes.Unavailable, "this node's tasks have %d calls to the RM open, the most allowed; try again", maxTaskCalls)
			}
			defer calls.Release(1)
			return a.proxy(task)
		}),
	)
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(a.taskSocket); err != nil && ctx.Err() == nil {
		a.log.Error("tasks can no longer call the RM; restart the agent", "error", err)
		server.Stop()
	}
}

// proxy lets nothing through without a token, since the RM would take such a call for the node's own.
func (a *Agent) proxy(task grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(task)
	service, _ := path.Split(method)
	tokens := metadata.ValueFromIncomingContext(task.Context(), api.TokenKey)
	switch {
	case len(tokens) != 1 || tokens[0] == "":
		return status.Error(codes.Unauthenticated, "this task has no token with which to call the RM; "+
			"only gangs, services, application masters (master: true) and tasks that run as their users get RUNG_TOKEN")
	case service != "/"+api.Jobs_ServiceDesc.ServiceName+"/" && service != "/"+api.Cluster_ServiceDesc.ServiceName+"/":
		return status.Error(codes.PermissionDenied, "no task may make this call; run the command outside it")
	}
	ctx := metadata.NewOutgoingContext(task.Context(), metadata.Pairs(api.TokenKey, tokens[0]))
	return a.rms.call(ctx, func(ctx context.Context, conn *rmconn.Conn) error {
		rm, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, method)
		if err != nil {
			return err
		}
		// This ends with the call, because gRPC then fails the task's stream.
		go func() {
			if errors.Is(relay(task, rm), errDrained) {
				_ = rm.CloseSend() // It never fails.
			}
		}()
		if err := relay(rm, task); !errors.Is(err, errDrained) {
			return err
		}
		return nil
	})
}

var errDrained = errors.New("the sender has finished")

// messages is what gRPC's client and server streams have in common.
type messages interface {
	RecvMsg(any) error
	SendMsg(any) error
}

// relay needs no message types, because an Empty keeps the fields that it does not know.
func relay(from, to messages) error {
	for {
		message := &emptypb.Empty{}
		if err := from.RecvMsg(message); errors.Is(err, io.EOF) {
			return errDrained
		} else if err != nil {
			return err
		}
		if err := to.SendMsg(message); err != nil {
			return err
		}
	}
}

// shareCLI puts the rung program where tasks find it. Running tasks keep the one that they have opened.
func shareCLI(source, shared string) error {
	target := filepath.Join(shared, "bin", "rung")
	program, err := os.Open(source)
	if err != nil {
		return err
	}
	defer program.Close()
	info, err := program.Stat()
	if err != nil {
		return err
	}
	if old, err := os.Stat(target); err == nil && old.Size() == info.Size() && old.ModTime().Equal(info.ModTime()) {
		return nil
	}
	next := target + ".new"
	_ = os.Remove(next) // What a killed agent left may be a link to the source, and must not be written to.
	if info.Mode().Perm()&0o007 != 0o005 || os.Link(source, next) != nil {
		copied, err := os.OpenFile(next, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
		if err != nil {
			return err
		}
		_, err = io.Copy(copied, program)
		if err := errors.Join(err, copied.Chmod(0o755), copied.Close(), os.Chtimes(next, info.ModTime(), info.ModTime())); err != nil {
			return errors.Join(err, os.Remove(next))
		}
	}
	return os.Rename(next, target)
}

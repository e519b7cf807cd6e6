package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/jobhistory"
	"github.com/rung/rung/yarn/rpc"
)

// Sidecar is the command of an application's master task. It runs the real master as its child, serves it, and returns
// the task's exit code. A master that dies of a signal gives an ordinary failure, so that the RM counts the attempt.
func Sidecar(ctx context.Context, rm *client.Client) (int, error) {
	// When a task is stopped, all its processes get TERM. So the sidecar need not pass it on.
	terminated, release := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer release()
	number, err := strconv.ParseInt(os.Getenv("RUNG_ATTEMPT"), 10, 32)
	if err != nil {
		return 0, errors.New("this command runs a YARN application's master, and only `rung yarn` can submit it")
	}
	data, err := os.ReadFile(app.ManifestFile)
	if err != nil {
		return 0, err
	}
	manifest, err := app.ParseManifest(data)
	if err == nil {
		err = manifest.RestoreTokens()
	}
	if err != nil {
		return 0, err
	}
	if manifest.Hosts, err = app.ReadHosts(); err != nil {
		return 0, err
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, fmt.Errorf("cannot open a loopback port for the master: %w", err)
	}
	defer listener.Close()

	running, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	host := NewHost(int(netip.MustParseAddrPort(listener.Addr().String()).Port()))
	a := host.newAttempt(rm, manifest, int32(number), kill)
	defer a.close()
	job, err := rm.Job(terminated, a.job())
	if err != nil {
		return 0, err
	}
	if over, code, err := a.endIfOver(terminated, job); over || err != nil {
		return code, err
	}
	if err := a.open(terminated, job); err != nil {
		return 0, err
	}
	// On TERM a master may try to finish its application. Refuse that, since it was killed or is to run again.
	context.AfterFunc(terminated, a.close)
	server := rpc.NewServer(rpc.Config{Password: host.Password})
	host.Handle(server)
	serving, stopServing := context.WithCancel(ctx)
	var served sync.WaitGroup
	served.Go(func() { server.Serve(serving, listener) })

	code, err := a.runMaster(running, listener.Addr().String())
	stopServing()
	served.Wait()
	if terminated.Err() != nil {
		return max(code, 1), nil
	}
	return a.conclude(ctx, code, cmp.Or(context.Cause(running), err))
}

func (a *attempt) runMaster(ctx context.Context, address string) (int, error) {
	dir, err := os.Getwd()
	if err != nil {
		return 0, err
	}
	plan, err := a.planMaster(filepath.Join(dir, confDir))
	if err != nil {
		return 0, err
	}
	if err := plan.Prepare(dir); err != nil {
		return 0, err
	}
	settings, err := writeRacks(dir, a.manifest.Hosts)
	if err != nil {
		return 0, err
	}
	if a.usesProxy() {
		route, err := startProxy(ctx, address)
		if err != nil {
			return 0, err
		}
		settings = append(settings.With(route), jobhistory.AsJSON)
	}
	if err := writeConf(dir, address, settings); err != nil {
		return 0, fmt.Errorf("cannot write the master's Hadoop configuration: %w", err)
	}
	return plan.Run(ctx, dir, os.Stdout, os.Stderr)
}

// conclude ends the attempt of a master whose process has ended. As in YARN, what counts is whether and how it said
// that it was done, and not its exit code.
func (a *attempt) conclude(ctx context.Context, code int, failure error) (int, error) {
	if a.report.Finished {
		if failure != nil && a.report.Final == hadooppb.FinalApplicationStatus_APP_SUCCEEDED && !errors.Is(failure, errSilent) {
			_, err := a.rm.Cancel(ctx, &api.CancelRequest{Job: a.job(), Failed: true, Reason: app.Reason(failure.Error())})
			return 0, errors.Join(failure, err)
		}
		return a.exitAsReported(ctx, a.report)
	}
	switch {
	case failure != nil:
	case a.refused != "":
		failure = errors.New(a.refused)
	default:
		failure = fmt.Errorf("the master exited with code %d before it had finished the application", code)
	}
	// Every user sees the report, so it quotes nothing of the log.
	report := app.Report{Attempt: a.id.Number, Diagnostics: failure.Error()}
	// Stop the containers now, since the next attempt may need their room.
	return 0, errors.Join(failure, a.publish(ctx, report), a.stopContainers(ctx, a.stage()))
}

// exitAsReported ends the job with the final status of a master that has finished, and returns the task's exit code.
func (a *attempt) exitAsReported(ctx context.Context, report app.Report) (int, error) {
	ended, err := endJob(ctx, a.rm, a.job(), report)
	if ended {
		return 1, err
	}
	return 0, nil
}

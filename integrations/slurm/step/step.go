// Package step runs the steps of a job: the sets of tasks that srun starts on the job's nodes.
//
// Each node of the job has a Server inside the job's sandbox, and that of the first node also hands out the job's cores.
// srun calls them directly, so a step goes on while the RM or an agent restarts. Every call has a connection of its own.
package step

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"syscall"
)

// A call has one of its fields.
type call struct {
	// Reserve is answered with a Grant, which is held until the connection closes.
	Reserve *Need
	// Run is followed by input, and answered with output and then the exit. The task is killed if the connection closes.
	Run    *Task
	Signal *Signal
}

// Task is one process of a step.
type Task struct {
	Step      int
	Argv, Env []string
	Dir       string
	Limits    Limits
	// GPUs are places in the node's list of the job's GPUs. With none, the task sees them all.
	GPUs []int
}

// Signal is a signal for the processes on one node.
type Signal struct {
	Number syscall.Signal
	// Steps means every step, and otherwise Step does if it is set.
	Steps bool
	Step  []int
	// Script means the batch script, and Family also the processes that it started.
	Script, Family bool
}

// A frame is a part of a task's streams.
type frame struct {
	Bytes  []byte
	Stderr bool
	// End closes the input. With the output it gives the Exit.
	End  bool
	Exit Exit
}

// Exit is how a process ended.
type Exit struct {
	Code   int
	Signal syscall.Signal
}

// ExitOf converts the kernel's status.
func ExitOf(status syscall.WaitStatus) Exit {
	if status.Signaled() {
		return Exit{Code: 128 + int(status.Signal()), Signal: status.Signal()}
	}
	return Exit{Code: status.ExitStatus()}
}

// secured returns the settings of TLS under which only those who hold the job's secret can talk, and nobody can listen.
func secured(secret string) (*tls.Config, error) {
	seed := sha256.Sum256([]byte("the steps of " + secret))
	key := ed25519.NewKeyFromSeed(seed[:])
	public, _ := key.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil || secret == "" {
		return nil, errors.Join(err, errors.New("RUNG_SECRET is needed to reach the job's other nodes; leave it set"))
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		// Both ends check the other's key below, in place of a chain.
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true, SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the peer is not of this job")
			}
			return nil
		},
	}, nil
}

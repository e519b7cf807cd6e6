package credential

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/pki"
)

// life gives the certificate's time of issue, and how long it lasts from then.
func (c *Credential) life() (issued time.Time, length time.Duration) {
	leaf := c.pair.Load().Leaf
	issued = leaf.NotBefore.Add(pki.Backdating)
	return issued, leaf.NotAfter.Sub(issued)
}

// Due reports whether a third of the certificate's life has gone, which leaves two for a holiday or an outage.
func (c *Credential) Due() bool {
	issued, length := c.life()
	return time.Since(issued) >= length/3
}

// fetch gets a new certificate, puts it to use, and returns it in PEM.
func (c *Credential) fetch(ctx context.Context, addresses string, patience time.Duration) (certificate string, err error) {
	err = ask(ctx, addresses, c.TLS(), patience, func(ctx context.Context, rm api.TrustClient) error {
		issued, err := rm.Renew(ctx, &emptypb.Empty{})
		certificate = string(pki.EncodeCertificate(issued.GetCertificate()))
		return err
	})
	if err != nil {
		return "", err
	}
	return certificate, c.use(certificate)
}

// Renew gets a new certificate from the RMs at addresses, or those that were learned since, and saves it.
func (c *Credential) Renew(ctx context.Context, addresses string) error {
	certificate, err := c.fetch(ctx, c.withLearned(addresses), 0)
	if err != nil {
		return err
	}
	return c.amend(ctx, func(s *saved) { s.Certificate = certificate })
}

// Learn saves the addresses of the RMs that are alive, beside those of others that may only be down.
func (c *Credential) Learn(ctx context.Context, alive []string) error {
	c.learned.Store(&alive)
	return c.amend(ctx, func(s *saved) { s.Addresses = c.withLearned(s.Addresses) })
}

// withLearned puts the learned addresses first, so that those of RMs that are long gone fall off the end.
func (c *Credential) withLearned(addresses string) string {
	const mostOthers = 4
	alive := c.learned.Load()
	if alive == nil {
		return addresses
	}
	others := slices.DeleteFunc(strings.Split(addresses, ","), func(address string) bool { return slices.Contains(*alive, strings.TrimSpace(address)) })
	return strings.Join(slices.Concat(*alive, others[:min(len(others), mostOthers)]), ",")
}

// amend changes the file, unless it has come to hold another key.
func (c *Credential) amend(ctx context.Context, change func(*saved)) error {
	unlock, err := lock(ctx, c.path)
	if err != nil {
		return err
	}
	defer unlock()
	s, err := read(c.path)
	if err != nil || s.Key != c.key {
		return err
	}
	change(&s)
	return write(c.path, s)
}

// KeepRenewed renews the certificate whenever it is due, until ctx ends. It reports the first of a run of failures.
func (c *Credential) KeepRenewed(ctx context.Context, addresses string, failed func(error)) {
	for failing := false; ; {
		if failing || c.Due() {
			err := c.Renew(ctx, addresses)
			if err != nil && !failing && ctx.Err() == nil {
				failed(err)
			}
			failing = err != nil
		}
		_, length := c.life()
		pause := min(max(length/10, 100*time.Millisecond), time.Hour)
		if failing {
			pause = min(pause, time.Minute)
		}
		// Hosts that joined together must not all renew together.
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return
		}
	}
}

// Logout has the RMs at addresses revoke the certificate.
func (c *Credential) Logout(ctx context.Context, addresses string, patience time.Duration) error {
	err := ask(ctx, addresses, c.TLS(), patience, func(ctx context.Context, rm api.TrustClient) error {
		_, err := rm.Logout(ctx, &emptypb.Empty{})
		return err
	})
	if status.Code(err) == codes.Unauthenticated {
		return nil // It is of no use already.
	}
	return err
}

// Remove deletes a credential's file.
func Remove(ctx context.Context, path string) error {
	unlock, err := lock(ctx, path)
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/credential"
	"github.com/rung/rung/internal/rmconn"
)

// resolve fills in what the caller left out: where the RM is, and who calls it.
// It also returns the saved login, if that is to be used.
func resolve(options Options) (_ Options, login *credential.Credential, err error) {
	options.Addr = cmp.Or(options.Addr, os.Getenv("RUNG_ADDR"))
	if options.TLS == nil && (options.Addr == "" || rmconn.AnyTCP(options.Addr)) {
		if login, err = credential.LoadLogin(); err != nil {
			return options, nil, err
		}
	}
	if login != nil {
		options.Addr, options.TLS = cmp.Or(options.Addr, login.Addresses), login.TLS()
	}
	options.Addr = cmp.Or(options.Addr, api.DefaultSocket)
	options.Token = strings.TrimSpace(cmp.Or(options.Token, os.Getenv("RUNG_TOKEN")))
	if strings.Contains(options.Addr, "://") {
		return options, nil, fmt.Errorf("the RM's address %q is a URL; give a socket's path or HOST:PORT", options.Addr)
	}
	if strings.ContainsFunc(options.Token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return options, nil, errors.New("the token holds characters that no token has; unset RUNG_TOKEN")
	}
	return options, login, nil
}

// renewWithin bounds what a renewal adds to a command when the RM does not answer.
const renewWithin = 2 * time.Second

// keepRenewed renews a login now if it is due, since most clients are soon gone, and from then on until stop is called.
// A failure is left to the client's own calls to report.
func keepRenewed(login *credential.Credential, addresses string) (stop func()) {
	if login == nil || !rmconn.AnyTCP(addresses) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	if login.Due() {
		now, done := context.WithTimeout(ctx, renewWithin)
		_ = login.Renew(now, addresses)
		done()
	}
	var renewing sync.WaitGroup
	renewing.Go(func() { login.KeepRenewed(ctx, addresses, func(error) {}) })
	return func() {
		cancel()
		renewing.Wait()
	}
}

// saveRMs keeps the addresses of RMs that the login did not know. One that cannot be written learns them at each use.
func saveRMs(login *credential.Credential, alive []string) {
	ctx, cancel := context.WithTimeout(context.Background(), renewWithin)
	defer cancel()
	_ = login.Learn(ctx, alive)
}

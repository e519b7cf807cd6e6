package client

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/rung/rung/api"
)

// resolve fills in what the caller left out: where the RM is, and who calls it.
func resolve(options Options) (Options, error) {
	options.Addr = cmp.Or(options.Addr, os.Getenv("RUNG_ADDR"), api.DefaultSocket)
	options.Token = strings.TrimSpace(cmp.Or(options.Token, os.Getenv("RUNG_TOKEN")))
	if strings.Contains(options.Addr, "://") {
		return options, fmt.Errorf("the RM's address %q is a URL; give a socket's path or HOST:PORT", options.Addr)
	}
	if strings.ContainsFunc(options.Token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return options, errors.New("the token holds characters that no token has; unset RUNG_TOKEN")
	}
	return options, nil
}

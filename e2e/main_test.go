// Package e2e tests the real binaries as their users meet them.
package e2e

import (
	"testing"

	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

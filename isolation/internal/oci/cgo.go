//go:build cgo

package oci

// Its C code enters the namespaces before Go starts any thread.
import _ "github.com/opencontainers/runc/libcontainer/nsenter"

const hasCgo = true

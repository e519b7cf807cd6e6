//go:build !cgo

package oci

const hasCgo = false

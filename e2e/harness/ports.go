package harness

import (
	"fmt"
	"sync/atomic"
)

var portRanges atomic.Uint32

// OwnPorts is a line of an RM's configuration, for a parallel test whose tasks listen on their ports.
// The tests of a package share a network, and every RM would otherwise allot the same ports.
func OwnPorts() string {
	const lowest, each, ranges = 25000, 50, 100
	first := lowest + each*(portRanges.Add(1)%ranges)
	return fmt.Sprintf("ports: {first: %d, last: %d}\n", first, first+each-1)
}

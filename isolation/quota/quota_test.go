package quota

import (
	"testing"
	"unsafe"

	"github.com/rung/rung/internal/resource"
)

// The kernel writes a whole structure, whatever the size of ours.
func TestStructuresHaveTheKernelsSizes(t *testing.T) {
	got := [...]uintptr{unsafe.Sizeof(fileAttributes{}), unsafe.Sizeof(quotaState{}), unsafe.Sizeof(quotaRecord{})}
	if want := [...]uintptr{28, 160, 112}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOneSignAloneDoesNotBlameTheLimit(t *testing.T) {
	const limit, half, little = resource.GiB, 512 * resource.MiB, resource.MiB
	for e, want := range map[evidence]bool{
		{heard: true, failed: true, left: limit}: true,
		{heard: true, left: little}:              true,
		{heard: true, left: half}:                false,
		{failed: true, left: little}:             true,
		{failed: true, left: half}:               false,
		{left: little}:                           false,
		{left: 0}:                                true,
	} {
		if e.limit = limit; e.convicts() != want {
			t.Errorf("%+v: want %v", e, want)
		}
	}
}

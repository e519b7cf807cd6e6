//go:build !race

// The race detector needs the C library.

package e2e

import (
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/isolation/image/imagetest"
)

func TestAMasterInAnImageWithNoCLibraryCanCallTheRM(t *testing.T) {
	t.Parallel()
	ref := imagetest.NewRegistry(t).Push(t, "busybox:1", imagetest.Busybox(t))
	status := harness.Dev(t).Must("run", "--master", "--image", ref, "--", "/run/rung/bin/rung", "status", "1")
	mustHold(t, "the job's own status", status, "Job 1")
}

package isolation

import (
	"os"
	"strings"
	"testing"
)

// Init reads an image's lists as root, and shows them to the task.
func TestAnImagesListOfAccountsCannotLeadToWhatOnlyRootMayRead(t *testing.T) {
	r := newRig(t)
	for _, list := range []string{"/etc/passwd", "/etc/group"} {
		spec := command("cat", list)
		spec.Image = busyboxImage(t)
		must(t, os.MkdirAll(spec.Image.Root+"/etc", 0o755))
		must(t, os.Symlink("/proc/1/environ", spec.Image.Root+list))
		if got := r.output(spec); strings.Contains(got, initEnv[0]) || !strings.Contains(got, r.account.Name) && list == "/etc/passwd" {
			t.Errorf("%s holds %q", list, got)
		}
	}
}

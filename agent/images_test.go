package agent

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image/imagetest"
)

func inImage(ref string) func(*api.Assignment) {
	return func(a *api.Assignment) { a.Stage.Image = ref }
}

func TestASlowPullHoldsUpNobodyAndItsImageOutlastsARestart(t *testing.T) {
	r := newRig(t, func(r *rig) { r.options.Config.Env = map[string]string{"PATH": "/host/only:/bin:/usr/bin"} })
	registry := imagetest.NewRegistry(t)
	ref := registry.Push(t, "busybox:1", imagetest.Busybox(t))
	gate := make(chan struct{})
	registry.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		select {
		case <-gate:
		case <-request.Context().Done():
		}
		return false
	})
	id := r.assign("signal running; await go; echo $(cat /etc/image-name) $FROM_IMAGE $PATH $PWD", inImage(ref))
	r.succeeds(r.assign("true"))
	r.succeeds(r.assign("true", asCleanup))
	cancelled := r.assign("true", inImage(ref))
	r.order(&api.Orders{Stop: ids(cancelled)})
	r.endsAs(cancelled, api.Cause_CAUSE_NOT_STARTED)
	close(gate)
	r.await("running")
	r.stop()
	r.start()
	r.agent.images.Free()
	r.signal("go")
	equal(t, "the output", r.succeeds(id), "busybox yes /bin /etc\n")
	r.endsAs(r.assign("true", inImage(registry.Host+"/absent:1")), api.Cause_CAUSE_BAD_JOB, "absent:1")
}

func TestALocalImageIsReadOnlyFromWhereTheTaskCouldReadIt(t *testing.T) {
	r := newRig(t)
	busybox := imagetest.Busybox(t)
	mounted, elsewhere := imagetest.Archive(t, r.shared, busybox), imagetest.Archive(t, testenv.ShortDir(t), busybox)
	r.must(os.Chmod(mounted, 0o600))
	r.endsAs(r.assign("true", inImage(mounted)), api.Cause_CAUSE_BAD_JOB, "permission denied")
	r.must(os.Chmod(mounted, 0o644))
	nextJob := func(a *api.Assignment) { a.Attempts[0].Id.Job += r.serial }
	r.succeeds(r.assign("test -e /etc/image-name", inImage(mounted), nextJob))
	r.endsAs(r.assign("true", inImage(elsewhere)), api.Cause_CAUSE_BAD_JOB, "does not allow")
	r.endsAs(r.assign("true", inImage("../"+filepath.Base(elsewhere))), api.Cause_CAUSE_BAD_JOB, "--file")

	archive, err := os.ReadFile(elsewhere)
	r.must(err)
	shipped := r.rm.serve(map[string]string{"app.tar": string(archive)})
	r.succeeds(r.assign("test -e /etc/image-name", inImage("./app.tar"), withFile("app.tar", shipped)))
}

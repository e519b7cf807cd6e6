package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rung/rung/isolation/image/imagetest"
)

func TestAJobKeepsItsImageWhenTheTagIsRemoved(t *testing.T) {
	t.Parallel()
	registry := imagetest.NewRegistry(t)
	ref := registry.Push(t, "app:latest", imagetest.Busybox(t))
	c, _ := ledgered(t, "", "n1", "n2")
	c.Must("drain", "n2")
	job := c.Submit(c.WriteFile("job.yaml", fmt.Sprintf(`stages:
  - {name: first, node: n1, image: %q, command: [/bin/busybox, "true"]}
  - {name: second, node: n2, image: %[1]q, command: [/bin/busybox, "true"]}`, ref)))
	c.Must("wait", "--stage", "first", job)
	registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		removed := strings.HasSuffix(request.URL.Path, "/manifests/latest")
		if removed {
			http.NotFound(w, request)
		}
		return removed
	})
	c.Must("resume", "n2")
	c.Wait(job, "succeeded")
}

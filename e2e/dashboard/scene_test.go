// Package dashboard tests `rung ui` in Chromium, against the real daemons. With -shots DIR it saves each page's picture.
package dashboard

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rung/rung/e2e/browser"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

const confirm = "dialog .actions button:last-child"

func card(title string) string { return fmt.Sprintf(".card[data-key=%q]", title) }

// open lets a new browser in.
func open(c *harness.Cluster) (*browser.UI, *browser.Page) {
	ui, page := browser.Serve(c), browser.New(c.T)
	page.Open(ui.Link)
	page.Expect("#user", "root (admin)")
	return ui, page
}

// A scene is one test's tab, in a browser and on a cluster that it shares with others.
type scene struct {
	*harness.Cluster
	*browser.Page
	origin string
}

// play runs tests in turn, since only one tab can have the keyboard.
func play(c *harness.Cluster, tests map[string]func(*testing.T, scene)) {
	ui, page := open(c)
	page.Open("about:blank")
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		c.T.(*testing.T).Run(name, func(t *testing.T) {
			shared := *c
			shared.T = t
			tests[name](t, scene{&shared, page.Tab(t), ui.Origin})
		})
	}
}

func (s scene) visit(path string) { s.Open(s.origin + path) }

// ran submits a job, waits for it to end in a state, and opens its page.
func (s scene) ran(state string, args ...string) (job string) {
	job = s.Submit(args...)
	s.Wait(job, state)
	s.visit("/jobs/" + job)
	return job
}

// jobShown waits for a job's page, and gives its number.
func (s scene) jobShown() string {
	s.Expect("h1", "Job ")
	return s.Eval(`location.pathname.split("/")[2]`)
}

// awaitUpdate waits until the page has been loaded again from start to end.
func (s scene) awaitUpdate() {
	s.Eval(`new Promise((done) => {
		const main = document.querySelector("main");
		new MutationObserver(() => main.ariaBusy === "false" && done()).observe(main, {attributeFilter: ["aria-busy"]});
		main.ariaBusy = "true";
		dispatchEvent(new Event("refresh"));
	})`)
}

func saved(t *testing.T, page *browser.Page, name string) (text string) {
	t.Helper()
	testenv.Eventually(t, name+" to be saved", func() bool {
		data, _ := os.ReadFile(filepath.Join(page.Downloads, name))
		text = string(data)
		return text != ""
	})
	return text
}

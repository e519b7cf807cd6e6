package dashboard

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rung/rung/dashboard"
	"github.com/rung/rung/e2e/browser"
	"github.com/rung/rung/e2e/harness"
)

func TestMarkupStaysTextAndAnotherOriginGetsNothing(t *testing.T) {
	t.Parallel()
	const markup, escape = `<img src=x onerror=alert(1)><q>`, "\x1b[2J\u202e"
	const spelled = markup + `\x1b[2J\u202e`
	c := harness.Dev(t)
	job := c.Submit("--name", markup, "--each", c.WriteFile("items", markup+escape+"\nfails "+markup+escape), "--", "sh", "-c",
		`echo "$RUNG_ITEM" | tee "$RUNG_OUT/<q>.html" >&2; exit $RUNG_INDEX # `+markup)
	c.Wait(job, "failed")
	c.Must("drain", "--reason", markup, "node1")
	ui, page := open(c)
	for path, texts := range map[string][]string{
		"/": {markup}, "/jobs": {markup}, "/nodes": {markup}, "/nodes/node1": {markup}, "/nodes?rack=<q>": {"Nodes in <q>"},
		"/jobs/1": {spelled}, "/jobs/1/main/0": {spelled, "<q>.html"}, "/nodes/<q>": {"<q>"},
	} {
		page.Open(ui.Origin + path)
		page.Expect("main", texts...)
		if found := page.Eval(`document.querySelectorAll("main img, main q").length`); found != "0" {
			t.Errorf("%s made %s elements of a user's text", path, found)
		}
	}
	page.Open(ui.Origin + "/jobs/1")
	page.Expect(".log", spelled)
	page.Shot("job-markup")
	if got := page.Eval(`(async () => { document.body.innerHTML = "<q>" })().catch((error) => error.name)`); got != "TypeError" {
		t.Errorf("the page may turn a string into markup: %s", got)
	}

	var cookies atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cookies.Add(int32(len(r.Cookies())))
		_, _ = fmt.Fprint(w, "<p>another port of the same host")
	}))
	defer other.Close()
	key := page.Eval(`localStorage.getItem("key")`)
	page.Open(other.URL)
	resume := fmt.Sprintf(`fetch("%s/api/ResumeNodes", {method: "POST", body: '{"nodes": ["node1"]}', credentials: "include", %%s}).then((r) => r.status, () => 0)`, ui.Origin)
	for _, options := range []string{`mode: "no-cors"`, fmt.Sprintf(`headers: {%q: %q}`, dashboard.KeyHeader, key)} {
		if status := page.Eval(fmt.Sprintf(resume, options)); status != "0" {
			t.Errorf("with %s another origin saw the status %s", options, status)
		}
	}
	if state := c.Node("node1").State; state != "draining" || cookies.Load() > 0 || page.Eval("localStorage.length") != "0" {
		t.Errorf("another origin acted or learned something: the node is %s, and it was sent %d cookies", state, cookies.Load())
	}

	// To a browser, localhost is an origin that has no key yet.
	stranger := strings.NewReplacer("127.0.0.1", "localhost")
	page.Open(stranger.Replace(ui.Link))
	page.Expect("main", "has not been let in")
	page.Shot("locked")
	page.Eval(fmt.Sprintf("location = %q", stranger.Replace(ui.NewLink())))
	page.Expect("main", "is drained")
}

func TestEveryCallNeedsTheKeyAndTheRightHostAndOrigin(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	c.Wait(c.Submit("--", "sh", "-c", "echo '<script>' >$RUNG_OUT/page.html"), "succeeded")
	ui := browser.Serve(c)
	_, secret, _ := strings.Cut(ui.Link, "#")
	_, key := send(t, "POST", ui.Origin+"/api/Login", `"`+secret+`"`, nil)
	for _, test := range []struct {
		call, body, header, value string
		want                      int
	}{
		{"ListJobs", "{}", "Origin", ui.Origin, http.StatusOK},
		{"ListJobs", "{}", dashboard.KeyHeader, "", http.StatusUnauthorized},
		{"Download", "{}", dashboard.KeyHeader, secret, http.StatusUnauthorized},
		{"Login", `"` + secret + `"`, "Origin", ui.Origin, http.StatusUnauthorized},
		{"ListJobs", "{}", "Origin", "http://127.0.0.1:1", http.StatusForbidden},
		{"ListJobs", "{}", "Origin", "null", http.StatusForbidden},
		{"ListJobs", "{}", "Host", "localhost.example", http.StatusForbidden},
		{"ListJobs", strings.Repeat(" ", 1<<20) + "{}", "Origin", ui.Origin, http.StatusBadRequest},
		{"Forget", "{}", "Origin", ui.Origin, http.StatusMethodNotAllowed},
	} {
		headers := map[string]string{dashboard.KeyHeader: key}
		headers[test.header] = test.value
		if response, text := send(t, "POST", ui.Origin+"/api/"+test.call, test.body, headers); response.StatusCode != test.want {
			t.Errorf("%s with %s %q gives %s: %s", test.call, test.header, test.value, response.Status, text)
		}
	}

	_, path := send(t, "POST", ui.Origin+"/api/Download", `{"job": "1", "path": "main/0/page.html", "file": true}`, map[string]string{dashboard.KeyHeader: key})
	response, text := send(t, "GET", ui.Origin+path, "", nil)
	if got := response.Header.Get("Content-Disposition"); got != "attachment; filename=page.html" || text != "<script>\n" {
		t.Errorf("an output is served as %q: %q", got, text)
	}
	if response, _ := send(t, "GET", ui.Origin+path, "", nil); response.StatusCode != http.StatusUnauthorized {
		t.Errorf("a download's address works twice: %s", response.Status)
	}
	if response, _ := send(t, "GET", ui.Origin, "", nil); !strings.Contains(response.Header.Get("Content-Security-Policy"), "frame-ancestors 'none'") {
		t.Error("another origin may frame the dashboard")
	}
}

// head is a reply but for its body.
type head struct {
	StatusCode int
	Status     string
	Header     http.Header
}

// send returns the reply's body without the quotes of a JSON string.
func send(t *testing.T, method, address, body string, headers map[string]string) (head, string) {
	t.Helper()
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	request.Host = headers["Host"]
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return head{response.StatusCode, response.Status, response.Header}, strings.Trim(string(text), `"`)
}

func TestTheDashboardHasOnlyItsUsersRights(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("", "--listen", harness.FreeAddress(t))
	c.StartAgent("n1", "")
	c.Wait(c.Submit("--", "sh", "-c", "echo private | tee $RUNG_OUT/file"), "succeeded")
	task, err := c.Client().Task(t.Context(), 1, "main", 0)
	if err != nil {
		t.Fatal(err)
	}
	attempt := `{"attempt": ` + protojson.Format(task.Attempts[0].Id) + `}`
	ui := browser.Serve(c.Login("ann"))
	_, secret, _ := strings.Cut(ui.Link, "#")
	_, key := send(t, "POST", ui.Origin+"/api/Login", `"`+secret+`"`, nil)
	for call, body := range map[string]string{
		"Drain": `{"node": "n1"}`, "GetSpec": `{"job": "1"}`, "Download": `{"job": "1"}`, "Outputs": `{"job": "1"}`,
		"Log": attempt, "SaveLog": attempt, "Submit": `{"job": "1"}`,
	} {
		response, text := send(t, "POST", ui.Origin+"/api/"+call, body, map[string]string{dashboard.KeyHeader: key})
		if response.StatusCode != http.StatusBadRequest || !strings.Contains(text, "admin") {
			t.Errorf("%s gives %s: %s", call, response.Status, text)
		}
	}
}

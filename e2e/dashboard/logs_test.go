package dashboard

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
)

func TestALog(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	ledger := c.NewLedger()
	c.StartRM("")
	c.StartAgent("n1", ledger.Config())
	play(c, map[string]func(*testing.T, scene){
		"keeps the order of writing":           keepsTheOrderOfWriting,
		"has colours and progress bars":        hasColoursAndProgressBars,
		"is the same however it is cut":        isTheSameHoweverItIsCut,
		"is loaded only as far as it is shown": isLoadedOnlyAsFarAsItIsShown,
		"moves on from the setup":              func(_ *testing.T, s scene) { movesOnFromTheSetup(s, ledger) },
		"holds still, and is loaded or saved":  func(t *testing.T, s scene) { holdsStillAndIsLoadedOrSaved(t, s, ledger) },
	})
}

func keepsTheOrderOfWriting(_ *testing.T, s scene) {
	s.ran("succeeded", "--", "sh", "-c", "echo start; sleep 0.2; echo warning >&2; sleep 0.2; echo result")
	s.Expect(".log", "start\nwarning\nresult")
}

func hasColoursAndProgressBars(t *testing.T, s scene) {
	s.ran("succeeded", "--", "printf", `\033[1;32mpassed\033[0m plain\r\n 10%%\r 50%%\r100%%\n\033[38;5;208morange\033[m\n`)
	s.Expect(".log", "passed plain\n100%\norange")
	s.Lacks(".log", "50%", "x1b")
	if got := s.Eval(`(({color, fontWeight}) => color + fontWeight)(document.querySelector(".log span").style)`); got != "rgb(95, 215, 155)bold" {
		t.Errorf("bold green is drawn as %s", got)
	}
	s.Shot("job-colours")
}

func isTheSameHoweverItIsCut(t *testing.T, s scene) {
	s.visit("/")
	for written, want := range map[string]string{
		`a\r\nb\n\nc`:              "a\nb\n\nc\n",
		`long text\r\x1b[Kshort\n`: "short\n",
		`\x1b[?25la 1\nb 1\n\x1b[2Aa 2\nb 2\n\x1b[?25h`: "a 2\nb 2\n",
		`\x1b[38;2;0;0;0;48;5;0mdark\x1b[8m seen`:       "dark seen\n",
		`\x1b]8;;http://x\x07link\x1b[2J\x1b[`:          `\x1b]8;;http://x\x07link\x1b[2J\x1b[` + "\n",
	} {
		got := s.Eval(fmt.Sprintf(`import("/static/terminal.js").then(({Terminal}) => {
			const text = "%s", drawn = new Set();
			for (let cut = 0; cut <= text.length; cut++) {
				const terminal = new Terminal();
				terminal.write("stdout", text.slice(0, cut));
				terminal.write("stdout", text.slice(cut), true);
				drawn.add(terminal.draw().textContent);
			}
			return [...drawn].join(" or ");
		})`, written))
		if got != want {
			t.Errorf("%s is drawn as %q, want %q", written, got, want)
		}
	}
}

func isLoadedOnlyAsFarAsItIsShown(t *testing.T, s scene) {
	s.ran("succeeded", "--", "sh", "-c", `yes "$(printf %0999d 0)" | head -n 20000; printf '%0999d\r' $(seq 9000); echo end`)
	s.Expect(".log", "end")
	s.Eval(`performance.clearResourceTimings()`)
	s.Click("#load-log")
	s.Expect(card("Logs"), "The last 8MiB", "of stdout not shown")
	// 8MiB are under 12 million characters in base64.
	const received = `performance.getEntriesByType("resource").reduce((sum, entry) => sum + entry.decodedBodySize, 0)`
	if s.Eval(received+" < 12e6") != "true" {
		t.Errorf("the page was sent %s bytes", s.Eval(received))
	}
}

func movesOnFromTheSetup(s scene, ledger harness.Ledger) {
	job := s.Submit(s.WriteFile("job.yaml", fmt.Sprintf(`
setup: {command: 'echo preparing; %s', mounts: [%q]}
stages: [{command: echo working}]
cleanup: {command: echo tidying}`, harness.Gate("prepared"), ledger.Mount())))
	s.visit("/jobs/" + job)
	s.Expect(".log", "preparing")
	ledger.Open("prepared")
	s.Expect("h1", "succeeded")
	s.Expect(".log", "working")
}

func holdsStillAndIsLoadedOrSaved(t *testing.T, s scene, ledger harness.Ledger) {
	job := s.Submit("--mount", ledger.Mount(), "--", "sh", "-c", "seq -f 'early %g' 100000; "+harness.Gate("read")+"; seq -f 'late %g' 50000")
	s.visit("/jobs/" + job + "/main/0")
	s.Expect(".log", "early 100000")
	s.Eval(`document.querySelector(".log").scrollTop = -2000`)
	s.Expect(".follow:not([hidden])", "Paused")
	const place = `(({scrollTop, scrollHeight}) => [scrollTop, scrollHeight])(document.querySelector(".log"))`
	before := s.Eval(place)
	ledger.Open("read")
	s.Expect("h1", "succeeded")
	s.awaitUpdate()
	if after := s.Eval(place); after != before || !strings.HasPrefix(after, "-2000,") {
		t.Errorf("the log moved from %s to %s", before, after)
	}
	s.Await(`document.querySelector(".log").textContent.endsWith("early 100000\n")`)
	s.Shot("task-paused")
	s.Click(".follow")
	s.Expect(".log", "late 50000")
	s.Click("#load-log")
	s.Await(`(text => text.startsWith("early 1\n") && text.split("\n").length === 150001)(document.querySelector(".log").textContent)`)
	s.Click(card("Logs") + " .download")
	if got := saved(t, s.Page, "job-"+job+"-task-0.log"); strings.Count(got, "\n") != 150000 {
		t.Errorf("the saved log has %d lines", strings.Count(got, "\n"))
	}
}

// Package browser drives `rung ui` in a real Chromium, for tests and benchmarks.
package browser

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

var shots = flag.String("shots", "", "save screenshots of the pages in this `folder`")

// UI is a running `rung ui`.
type UI struct {
	// Origin is where it listens, and Link is the first link that it printed.
	Origin, Link string

	t     testing.TB
	enter io.Writer
	links *bufio.Scanner
}

// Serve runs `rung ui` until the test ends.
func Serve(c *harness.Cluster) *UI {
	c.T.Helper()
	cmd := c.Command("ui")
	cmd.Cancel = nil // It has no time limit.
	stdin, err := cmd.StdinPipe()
	check(c.T, err)
	stdout, err := cmd.StdoutPipe()
	check(c.T, err)
	check(c.T, cmd.Start())
	c.T.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	ui := &UI{t: c.T, enter: stdin, links: bufio.NewScanner(stdout)}
	ui.Link = ui.readLink()
	ui.Origin, _, _ = strings.Cut(ui.Link, "/#")
	return ui
}

func (ui *UI) readLink() string {
	if !ui.links.Scan() {
		ui.t.Fatal("rung ui printed no link")
	}
	return ui.links.Text()
}

// NewLink presses Enter.
func (ui *UI) NewLink() string {
	_, err := io.WriteString(ui.enter, "\n")
	check(ui.t, err)
	return ui.readLink()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Page is a tab of a browser. An uncaught exception, or a breach of a page's policy, fails the test.
type Page struct {
	// Downloads is where files are saved.
	Downloads string

	t testing.TB
	// browser lasts as long as the tab, and ctx only as long as one test may take.
	browser, ctx context.Context
}

// program prefers, for tests, the build of Chromium that has no interface of its own and so takes far less CPU.
// Benchmarks time the browser that people use.
func program(t testing.TB) string {
	_, timed := t.(*testing.B)
	if shell, err := exec.LookPath("chromium-headless-shell"); err == nil && !timed {
		return shell
	}
	return testenv.Need(t, "chromium")
}

// New starts a browser.
func New(t testing.TB) *Page {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program(t)), chromedp.DisableGPU, chromedp.StartTimeout(testenv.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		// These save CPU. The browser would draw its own toolbar as web pages, start a process for each page, and emulate a GPU.
		chromedp.Flag("disable-features", "Translate,BlinkGenPropertyTrees,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"+
			"InitialWebUI,WebUIReloadButton,PreloadTopChromeWebUI,SpareRendererForSitePerProcess"),
		chromedp.Flag("disable-software-rasterizer", true))
	downloads := t.TempDir()
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(release)
	p := newTab(ctx, t, downloads)
	_, err := chromedp.CallBrowser(p.ctx, cdpbrowser.SetDownloadBehavior,
		cdpbrowser.SetDownloadBehaviorParams{Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: p.Downloads})
	check(t, err)
	return p
}

// Tab opens another tab of the same browser, until a test ends.
func (p *Page) Tab(t testing.TB) *Page { return newTab(p.browser, t, p.Downloads) }

func newTab(ctx context.Context, t testing.TB, downloads string) *Page {
	ctx, quit := chromedp.NewContext(ctx)
	p := &Page{Downloads: downloads, t: t, browser: ctx, ctx: ctx}
	messages, heard := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(heard)
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleException || strings.Contains(message.Text, "Content Security Policy")) {
				t.Errorf("%s:%d: %s", message.URL, message.Line+1, message.Text)
			}
		}
	}()
	t.Cleanup(func() {
		quit()
		<-heard
	})
	p.Resize(Wide)
	// Every tab behaves as the one in front does.
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	check(t, err)
	var timeout context.CancelFunc
	p.ctx, timeout = context.WithTimeout(ctx, 8*testenv.Patience)
	t.Cleanup(timeout)
	return p
}

// The widths of windows.
const (
	Wide   = 1360
	Narrow = 640
)

// Resize sets the window's width.
func (p *Page) Resize(width int64) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(width, 860))
}

// SetZone sets the time zone, by a name such as Asia/Tokyo.
func (p *Page) SetZone(name string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: name})
	check(p.t, err)
}

func (p *Page) do(action chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	check(p.t, chromedp.Do(p.ctx, action))
}

// Open goes to an address.
func (p *Page) Open(address string) {
	p.t.Helper()
	p.do(chromedp.Navigate(address))
}

// Eval gives the value of an expression, or of the promise that it makes, as text.
func (p *Page) Eval(expression string) string {
	p.t.Helper()
	text, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("Promise.resolve("+expression+").then(String)", chromedp.EvalAwaitPromise))
	check(p.t, err)
	return text
}

// Expect waits until the first element that matches a selector shows each of the texts.
func (p *Page) Expect(selector string, texts ...string) {
	p.t.Helper()
	const absent = "(no such element)"
	shown, passed := "", false
	defer func() {
		if !passed {
			p.t.Logf("%s shows: %s\nThe page shows: %s", selector, shown, p.Eval("document.body.innerText"))
		}
	}()
	testenv.Eventually(p.t, fmt.Sprintf("%s to show %q", selector, texts), func() bool {
		// A question that meets a change of page may fail, or get no answer.
		ctx, cancel := context.WithTimeout(p.ctx, 5*time.Second)
		defer cancel()
		var err error
		shown, err = chromedp.Run(ctx, chromedp.Evaluate[string](fmt.Sprintf("document.querySelector(%q)?.innerText ?? %q", selector, absent)))
		passed = err == nil && shown != absent
		for _, text := range texts {
			passed = passed && strings.Contains(shown, text)
		}
		return passed
	})
}

// Click clicks with the mouse in the middle of an element.
func (p *Page) Click(selector string) {
	p.t.Helper()
	p.Expect(selector)
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

// Press sends keys to whatever has the focus. "\r" is Enter.
func (p *Page) Press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// Shortcut presses a key that types nothing. Press would type it even if the page had taken it.
func (p *Page) Shortcut(key string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: key})
	check(p.t, err)
}

// Type replaces the text of a field.
func (p *Page) Type(selector, text string) {
	p.t.Helper()
	p.Expect(selector)
	p.Eval(fmt.Sprintf("(field => (field.focus(), field.select()))(document.querySelector(%q))", selector))
	p.Press("\b" + text)
}

// Await waits until an expression is true.
func (p *Page) Await(expression string) {
	p.t.Helper()
	testenv.Eventually(p.t, expression, func() bool { return p.Eval(expression) == "true" })
}

// Lacks fails the test if the first element that matches a selector shows one of the texts now.
func (p *Page) Lacks(selector string, texts ...string) {
	p.t.Helper()
	shown := p.Eval(fmt.Sprintf("document.querySelector(%q).innerText", selector))
	for _, text := range texts {
		if strings.Contains(shown, text) {
			p.t.Errorf("%s shows %q:\n%s", selector, text, shown)
		}
	}
}

// Shot saves pictures of the whole page, wide and narrow, light and dark, if -shots was given.
func (p *Page) Shot(name string) {
	p.t.Helper()
	if *shots == "" {
		return
	}
	const setTheme = "document.documentElement.dataset.theme = %q"
	defer p.Eval(fmt.Sprintf(setTheme, p.Eval("document.documentElement.dataset.theme")))
	for _, width := range []int64{Narrow, Wide} {
		p.Resize(width)
		for _, theme := range []string{"light", "dark"} {
			p.Eval(fmt.Sprintf(setTheme, theme))
			picture, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
			check(p.t, err)
			check(p.t, os.WriteFile(filepath.Join(*shots, fmt.Sprintf("%s-%d-%s.png", name, width, theme)), picture, 0o644))
		}
	}
}

package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rung/rung/internal/testenv"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	code        = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// targets returns where a page's links lead within the project, as PATH or PATH#ANCHOR.
func (p page) targets() (targets []string) {
	for _, found := range link.FindAllStringSubmatch(code.ReplaceAllString(strings.Join(p.prose, "\n"), ""), -1) {
		switch target := found[1]; {
		case strings.HasPrefix(target, "#"):
			targets = append(targets, p.name+target)
		case !strings.Contains(target, ":"):
			targets = append(targets, filepath.Join(filepath.Dir(p.name), target))
		}
	}
	return targets
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	all, anchors := pages(t), map[string]bool{}
	for _, p := range all {
		for _, line := range p.prose {
			if found := heading.FindStringSubmatch(line); found != nil {
				words := punctuation.ReplaceAllString(strings.ToLower(found[1]), "")
				anchors[p.name+"#"+strings.ReplaceAll(words, " ", "-")] = true
			}
		}
	}
	for _, p := range all {
		for _, target := range p.targets() {
			if _, err := os.Stat(filepath.Join(testenv.Root(t), target)); err != nil && !anchors[target] {
				t.Errorf("%s links to %s, which does not exist", p.name, target)
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	all, linked := pages(t), map[string]bool{}
	for _, p := range all {
		if p.name != "README.md" {
			continue
		}
		for _, target := range p.targets() {
			file, _, _ := strings.Cut(target, "#")
			linked[file] = true
		}
	}
	for _, p := range all {
		if strings.HasPrefix(p.name, "docs/") && !linked[p.name] {
			t.Errorf("README.md has no link to %s", p.name)
		}
	}
}

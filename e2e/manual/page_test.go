package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rung/rung/internal/testenv"
)

// page is a Markdown file, taken apart.
type page struct {
	// name is its path from the top of the source tree.
	name string
	// prose is the lines outside fenced blocks.
	prose []string
	needs []string
	// images is what its registry holds.
	images []string
	steps  []step
	// blocks is the text of its blocks that are marked "sh".
	blocks []string
	// skipping is set from a build tag that this run lacks to the end of the page.
	skipping bool
}

// absentTags holds the build tags that this run lacks. What follows a mistyped one is run.
var absentTags = map[string]bool{"frameworks": true}

// step is a command of a page.
type step struct {
	line    int
	command string
	// shown is whether the reader sees it, and with it the output that it must have.
	shown  bool
	output []string
}

var (
	directive = regexp.MustCompile(`^<!-- (needs|images|tag|test): (.*) -->$`)
	title     = regexp.MustCompile(` title="([^"]+)"`)
)

// pages reads every Markdown file of the project.
func pages(t *testing.T) (all []page) {
	t.Helper()
	root := testenv.Root(t)
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (name == "bin" || name == "dist" || name == "shared" || name == ".git") {
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(name) != ".md" {
			return err
		}
		text, err := os.ReadFile(filepath.Join(root, name))
		all = append(all, parse(name, string(text)))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func parse(name, text string) page {
	p := page{name: name}
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		indent, info, fenced := strings.Cut(lines[i], "```")
		if !fenced || strings.TrimSpace(indent) != "" {
			p.addProse(i+1, lines[i])
			continue
		}
		first := i + 2
		var body []string
		for i++; i < len(lines) && strings.TrimSpace(lines[i]) != "```"; i++ {
			body = append(body, strings.TrimPrefix(lines[i], indent))
		}
		switch file := title.FindStringSubmatch(info); {
		case info == "sh":
			p.blocks = append(p.blocks, strings.Join(body, "\n")+"\n")
		case p.skipping:
		case file != nil:
			p.addFile(first, file[1], body)
		case info == "console":
			p.addConsole(first, body)
		}
	}
	return p
}

func (p *page) addProse(line int, text string) {
	switch found := directive.FindStringSubmatch(strings.TrimSpace(text)); {
	case found == nil:
		p.prose = append(p.prose, text)
	case p.skipping:
	case found[1] == "tag":
		p.skipping = absentTags[found[2]]
	case found[1] == "images":
		p.images = append(p.images, strings.Fields(found[2])...)
	case found[1] == "needs":
		p.needs = append(p.needs, strings.Fields(found[2])...)
	default:
		p.steps = append(p.steps, step{line: line, command: found[2]})
	}
}

func (p *page) addFile(line int, name string, body []string) {
	command := "mkdir -p " + filepath.Dir(name) + " && cat >" + name + " <<'END OF BLOCK'\n" + strings.Join(body, "\n") + "\nEND OF BLOCK"
	p.steps = append(p.steps, step{line: line, command: command})
}

func (p *page) addConsole(first int, body []string) {
	for i := 0; i < len(body); {
		// A block that starts with output is run as a command, and so fails.
		s := step{line: first + i, command: strings.TrimPrefix(body[i], "$ "), shown: true}
		for i++; i < len(body) && strings.HasSuffix(s.command, `\`); i++ {
			s.command += "\n" + body[i]
		}
		for ; i < len(body) && !strings.HasPrefix(body[i], "$ "); i++ {
			s.output = append(s.output, body[i])
		}
		p.steps = append(p.steps, s)
	}
}

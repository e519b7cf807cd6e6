package imports_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

const root = "../.."

func TestTheArchitectureNamesOnlyFilesAndFunctionsThatExist(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(root, "docs/architecture.md"))
	if err != nil {
		t.Fatal(err)
	}
	// Such as "`Submit` in `client/submit.go`", or a path alone.
	mentions := regexp.MustCompile("(?:`(\\w+)`\\s+in\\s+)?`([a-z0-9]+/[\\w/.]+)`").FindAllStringSubmatch(string(page), -1)
	if len(mentions) == 0 {
		t.Fatal("the page names no file")
	}
	for _, mention := range mentions {
		function, name := mention[1], mention[2]
		if _, err := os.Stat(filepath.Join(root, name)); err != nil {
			t.Error(err)
		} else if function != "" {
			source, err := os.ReadFile(filepath.Join(root, name))
			if err != nil || !regexp.MustCompile(`(?m)^func (\(.*?\) )?`+function+`\(`).Match(source) {
				t.Errorf("%s has no function %s", name, function)
			}
		}
	}
}

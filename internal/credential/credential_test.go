package credential

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/internal/pki"
)

func TestAFileThatCannotServeIsRefusedAndLeftAlone(t *testing.T) {
	for _, try := range []struct {
		text string
		mode os.FileMode
		want string
	}{
		{`{"version": 2}`, 0o600, "upgrade"},
		{`{"version": 1`, 0o600, "damaged"},
		{`{"other": "program"}`, 0o600, "not Rung's"},
		{`{"version": 1, "certificate": "x"}`, 0o600, "damaged"},
		{`{"version": 1}`, 0o640, "chmod 600"},
	} {
		path := filepath.Join(t.TempDir(), "login.json")
		if os.WriteFile(path, []byte(try.text), 0o600) != nil || os.Chmod(path, try.mode) != nil {
			t.Fatal("cannot write", path)
		}
		_, err := Join(t.Context(), path, Request{Token: pki.Token{}})
		if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), try.want) || string(after) != try.text {
			t.Errorf("%s gives %v and becomes %s, want %q", try.text, err, after, try.want)
		}
	}
}

package wire

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// A record that can be read names a sandbox of its own.
func FuzzRecord(f *testing.F) {
	const record = `{"Version":1,"Boot":"b","Sandbox":"s1","Note":"e30=","Launched":"2020-01-01T00:00:00Z","Limits":{"Memory":1}}` + "\n"
	for _, seed := range []string{
		record, record + `{"Result":{"Status":9,"Written":[1,2]}}` + "\n" + `{"Released":tr`,
		`{"Version":2}`, `{"Version":1,"Sandbox":"."}`, `{"Version":1,"Sandbox":"s1/work"}`,
	} {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "record")
	f.Fuzz(func(t *testing.T, text string) {
		_ = os.Remove(path) // It is absent at first.
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		record, _, err := ReadRecord(path)
		if (record.Version > Version) != errors.Is(err, ErrNewer) {
			t.Errorf("format %d gave %v", record.Version, err)
		}
		if err == nil && filepath.Dir(filepath.Join("/sandboxes", record.Sandbox)) != "/sandboxes" {
			t.Errorf("%q passed for a sandbox, which is removed with all that it holds", record.Sandbox)
		}
	})
}

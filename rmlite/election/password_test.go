package election

import (
	"os"
	"path/filepath"
	"testing"
)

func TestThePasswordIsTheSameHoweverItsFileWasSaved(t *testing.T) {
	for _, saved := range []string{"p w", "p w\n", "\uFEFFp w\r\n", "\xff\xfep\x00 \x00w\x00\r\x00\n\x00"} {
		config := EtcdConfig{Username: "rung", PasswordFile: filepath.Join(t.TempDir(), "password")}
		if err := os.WriteFile(config.PasswordFile, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := config.password(); got != "p w" {
			t.Errorf("%q gives %q: %v", saved, got, err)
		}
	}
}

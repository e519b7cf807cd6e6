//go:build yarn

package yarn

import (
	"bytes"
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"

	"github.com/rung/rung/yarn/credentials"
)

func TestShortAMasterGetsItsSubmittersTokensAndNoBackupHoldsThem(t *testing.T) {
	ada := newSite(t).user("ada").gateway()
	secret := bytes.Repeat([]byte("sesame"), 8)
	submission := ada.application("tokens", `grep -ac sesame "$HADOOP_TOKEN_FILE_LOCATION"; env | grep -c SUBMITTED_TOKENS || true`)
	submission.AmContainerSpec.Tokens = (&credentials.File{Secrets: map[string][]byte{"key": secret}}).Encode()
	_, job := ada.launch(submission)
	ada.holds(ada.masterOutput(job), "1 0")

	path := filepath.Join(ada.Dir, "backup")
	ada.Must("backup", path)
	backup, err := os.ReadFile(path)
	check(t, err)
	if !bytes.Contains(backup, []byte(`"Context":`)) {
		t.Fatal("the manifest is not in the backup as plain text, so this test cannot see into it")
	}
	// The manifest is in base64, which has a form for each alignment.
	for _, form := range []string{string(secret), encoded(secret[:18]), encoded(secret[1:19]), encoded(secret[2:20])} {
		if bytes.Contains(backup, []byte(form)) {
			t.Errorf("the backup holds %q", form)
		}
	}
}

func encoded(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

package app

import (
	"encoding/base64"
	"fmt"
	"os"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
)

// TokensVariable is the secret variable of the job that holds the submitter's credentials. In the manifest, which is
// a file of the job, the blob store and every backup would reveal them.
const TokensVariable = "YARN_SUBMITTED_TOKENS"

// MoveTokens takes the submitter's credentials out of the manifest, and makes them a secret of the job.
func (m *Manifest) MoveTokens(to *api.JobSpec) {
	tokens := m.Submission.GetAmContainerSpec().GetTokens()
	if len(tokens) == 0 || m.Submission.GetUnmanagedAm() {
		return
	}
	to.SecretEnv = map[string]string{TokensVariable: base64.StdEncoding.EncodeToString(tokens)}
	m.Submission = proto.CloneOf(m.Submission)
	m.Submission.AmContainerSpec.Tokens = nil
}

// RestoreTokens is the reverse of MoveTokens, in the master's task.
func (m *Manifest) RestoreTokens() (err error) {
	if text := os.Getenv(TokensVariable); text != "" && m.Submission.GetAmContainerSpec() != nil {
		if m.Submission.AmContainerSpec.Tokens, err = base64.StdEncoding.DecodeString(text); err != nil {
			return fmt.Errorf("the application's credentials cannot be read: %w", err)
		}
	}
	return nil
}

package cluster

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
)

// actsAsJob reports whether a stage's tasks get a token and the job's secret. Those of an on-demand stage do not,
// since their master alone decides what runs.
func (s *stage) actsAsJob() bool {
	return s.kind != onDemand && (s.kind.actsAsJob() || s.spec.Token || s.Summary.Kind == api.StageKind_STAGE_KIND_ADDED)
}

func (c *Cluster) sign(text string) string {
	mac := hmac.New(sha256.New, c.identity.Secret)
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func (c *Cluster) token(id *api.AttemptID) string { return id.Key() + "." + c.sign(id.Key()) }

func (c *Cluster) userToken(id *api.AttemptID) string {
	return id.Key() + "." + c.sign("user of "+id.Key())
}

// Bearer is the task that holds a token.
type Bearer struct {
	Job  uint64
	User string
	// AsUser is set if it acts as its user, and not only as its job.
	AsUser bool
}

// Redeem says whose a token is. A token dies with its attempt.
func (c *Cluster) Redeem(token string) (Bearer, error) {
	key, _, _ := strings.Cut(token, ".")
	if id, err := api.ParseKey(key); err == nil {
		asJob := hmac.Equal([]byte(token), []byte(c.token(id)))
		if t := c.holding(id); t != nil && (asJob || hmac.Equal([]byte(token), []byte(c.userToken(id)))) {
			return Bearer{id.Job, t.stage.job.Summary.User, !asJob}, nil
		}
	}
	return Bearer{}, errs.Unauthenticated.New("RUNG_TOKEN is not that of a running attempt")
}

// taskOf returns the task that an attempt is or was of, or nil if that is in history.
func (c *Cluster) taskOf(id *api.AttemptID) *task {
	j := c.job(id.GetJob())
	if j == nil || id.GetCluster() != c.identity.Cluster || int(id.GetStage()) >= len(j.stages) {
		return nil
	}
	return j.stages[id.GetStage()].tasks[id.GetIndex()]
}

// holding returns the task whose present attempt is id, or nil.
func (c *Cluster) holding(id *api.AttemptID) *task {
	if t := c.taskOf(id); t != nil && t.attempt() != nil && t.attempt().Id.Serial == id.GetSerial() {
		return t
	}
	return nil
}

package cluster

import (
	"cmp"
	"fmt"
	"maps"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/vault"
)

// A job's secret variables and registry logins are sealed as it comes in, and opened only for an assignment. Each of
// the two boxes holds a JobSpec with just that field. A job whose boxes no key opens is locked, and starts nothing.

// Keys are the RM's keys for secrets, and the file that they come from.
type Keys struct {
	vault.Keys
	File string
}

// HowToShare tells an admin how to give several RMs a key.
func (k Keys) HowToShare() string {
	return fmt.Sprintf("run `openssl rand -hex 32` once, save what it prints as %s on every RM, with mode 0600, and reload them", k.File)
}

func (c *Cluster) whyLocked() string {
	return fmt.Sprintf("its secrets were encrypted with a key that this RM lacks, as after a restore; "+
		"an admin can add the old key to %s and reload the RM, or you can submit the job again", c.config.Keys.File)
}

func (c *Cluster) seal(user string, secrets *api.JobSpec) ([]byte, error) {
	plain, err := proto.Marshal(secrets)
	switch {
	case err != nil || len(plain) == 0:
		return nil, err
	case c.config.Keys.Empty():
		return nil, c.errNoKey()
	}
	return c.config.Keys.Seal(user, plain), nil
}

func (c *Cluster) open(user string, box []byte) (*api.JobSpec, error) {
	plain, err := c.config.Keys.Open(user, box)
	secrets := &api.JobSpec{}
	return secrets, cmp.Or(err, proto.Unmarshal(plain, secrets))
}

// CheckSeals refuses a new job whose secrets could not be sealed.
func (c *Cluster) CheckSeals(spec *api.JobSpec) error {
	if len(spec.SecretEnv)+len(spec.RegistryLogins) > 0 && c.config.Keys.Empty() {
		return c.errNoKey()
	}
	return nil
}

func (c *Cluster) errNoKey() error {
	return errs.Precondition.Errorf("the job has secrets, and the RMs share no key with which to encrypt them; ask an admin to %s", c.config.Keys.HowToShare())
}

// sealSecrets puts boxes in place of the secrets of a job that has passed CheckSeals. The variables go with the spec,
// which is stored only once.
func (c *Cluster) sealSecrets(parts *record.Parts) {
	spec, saved := parts.Spec, parts.Job
	if len(spec.SecretEnv) > 0 {
		spec.SealedEnv, _ = c.seal(saved.Summary.User, &api.JobSpec{SecretEnv: spec.SecretEnv})
	}
	if len(saved.RegistryLogins) > 0 {
		saved.SealedLogins, _ = c.seal(saved.Summary.User, &api.JobSpec{RegistryLogins: saved.RegistryLogins})
	}
	spec.SecretEnv, saved.RegistryLogins = nil, nil
}

// amendSecrets takes the secrets that a retry brings. Where the old variables cannot be opened, the new are all.
func (c *Cluster) amendSecrets(parts *record.Parts, request *api.RetryRequest) (err error) {
	user := parts.Job.Summary.User
	if len(request.RegistryLogins) > 0 {
		if parts.Job.SealedLogins, err = c.seal(user, &api.JobSpec{RegistryLogins: request.RegistryLogins}); err != nil {
			return err
		}
	}
	if len(request.SecretEnv) > 0 {
		env := map[string]string{}
		if old, err := c.open(user, parts.Spec.SealedEnv); err == nil {
			maps.Copy(env, old.SecretEnv)
		}
		maps.Copy(env, request.SecretEnv)
		if err := jobspec.CheckSecrets(env); err != nil {
			return err
		}
		parts.Spec.SealedEnv, err = c.seal(user, &api.JobSpec{SecretEnv: env})
	}
	return err
}

// checkOpens refuses to retry a job that would be locked.
func (c *Cluster) checkOpens(parts *record.Parts) error {
	if !c.opens(parts.Job, parts.Spec) {
		return errs.Precondition.Errorf("job %d cannot be retried: %s", parts.Job.Summary.Id, c.whyLocked())
	}
	return nil
}

func (c *Cluster) opens(saved *record.Job, spec *api.JobSpec) bool {
	_, ofEnv := c.config.Keys.Open(saved.Summary.User, spec.SealedEnv)
	_, ofLogins := c.config.Keys.Open(saved.Summary.User, saved.SealedLogins)
	return ofEnv == nil && ofLogins == nil
}

// addSecrets gives an assignment those of a job that is not locked.
func (c *Cluster) addSecrets(assignment *api.Assignment, s *stage) {
	// Keys are only ever added, so what opened when the job came into memory opens now.
	j := s.job
	if len(j.spec.SealedEnv) > 0 {
		secrets, _ := c.open(j.Summary.User, j.spec.SealedEnv)
		assignment.SecretEnv = secrets.SecretEnv
	}
	if s.spec.Image != "" {
		secrets, _ := c.open(j.Summary.User, j.SealedLogins)
		assignment.RegistryLogins = secrets.RegistryLogins
	}
}

// tryKeys locks and holds a job that is being loaded, or ends the hold that an earlier leader gave it for that.
func (c *Cluster) tryKeys(j *job) {
	j.locked = !c.opens(j.Job, j.spec)
	switch hold := j.Summary.Hold; {
	case j.locked && hold == nil && j.Outcome == undecided:
		j.Summary.Hold, j.HeldForKey = &api.Hold{Reason: c.whyLocked(), Since: timestamppb.New(c.now)}, true
		c.save(j)
	case !j.locked && j.HeldForKey:
		j.HeldForKey = false
		if hold.GetBy() == "" { // Someone may have held it since.
			j.Summary.Hold = nil
		}
		c.save(j)
	}
}

// unlock lets the jobs go on that new keys open.
func (c *Cluster) unlock() {
	c.jobs.Ascend(func(j *job) bool {
		if j.locked {
			c.tryKeys(j)
			if !j.locked {
				c.reoffer(j)
			}
		}
		return true
	})
}

// checkUnlocked refuses what would start a task of a locked job.
func (c *Cluster) checkUnlocked(j *job) error {
	if j.locked {
		return errs.Precondition.Errorf("job %d can start nothing: %s", j.id, c.whyLocked())
	}
	return nil
}

// failLocked ends a new attempt that no hold kept back, such as a cleanup. Without its variables it could do harm.
func (c *Cluster) failLocked(t *task) {
	attempt := t.attempt()
	c.soon(func() {
		if t.attempt() == attempt {
			c.settle(t, c.resultByRM(api.Cause_CAUSE_BAD_JOB, c.whyLocked()))
		}
	})
}

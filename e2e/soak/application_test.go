package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/conf"
	"github.com/rung/rung/yarn/credentials"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/mastertest"
)

// A YARN application has the real sidecar and containers. Its master's process leaves its token and its configuration
// in the ledger, so that a goroutine of the test can speak Hadoop's protocols in its place, and exits when that is done.
const masterScript = prelude + `
own=$LEDGER/master-$RUNG_JOB-$RUNG_ATTEMPT
cat $HADOOP_TOKEN_FILE_LOCATION >$own.tokens && cat yarn-site.xml >$own.xml && : >$own.ready || finish 1
until [ -e $own.done ]; do tick; done
finish 0`

const heartbeat = 200 * time.Millisecond

// application is what the attempts of a master were told.
type application struct {
	id ids.Application

	mu         sync.Mutex
	containers map[attemptName]*container
	finished   bool
}

// container is written only by its master's goroutine.
type container struct {
	*hadooppb.Container
	// wait is the number of heartbeats for which its room is held before the master uses it.
	wait, waited int
	started      bool
	status       *hadooppb.ContainerStatus
}

func (s *soak) startApplication(j *job, dice *rand.Rand) error {
	manifest := &app.Manifest{Submission: &hadooppb.ApplicationSubmissionContext{
		ApplicationName: &j.spec.Name, AmContainerSpec: mastertest.Shell(masterScript), Resource: mastertest.Size(256),
	}}
	id, request, err := mastertest.Prepare(s.T.Context(), s.client, manifest, s.T.TempDir())
	if err != nil {
		return err
	}
	request.Spec.Stages[0].Mounts, request.Spec.Cleanup = j.spec.Stages[0].Mounts, j.spec.Cleanup
	if _, err := s.client.JobsClient.Submit(s.T.Context(), request); err != nil {
		return err
	}
	j.id, j.spec, j.application = app.Job(id), request.Spec, &application{id: id, containers: map[attemptName]*container{}}
	running, ended := context.WithCancel(s.T.Context())
	s.masters.Go(func() {
		defer ended()
		_, _ = s.client.Wait(running, j.id) // awaitJobs reports a job that does not end.
	})
	seed := dice.Uint64()
	s.masters.Go(func() { s.playMasters(running, j.application, seed) })
	return nil
}

// playMasters takes over from each attempt of a master as it starts.
func (s *soak) playMasters(ctx context.Context, a *application, seed uint64) {
	taken := map[string]bool{}
	for ; ctx.Err() == nil; time.Sleep(heartbeat) {
		ready, _ := filepath.Glob(fmt.Sprintf("%s/master-%d-*.ready", s.ledger.Dir, a.id.Number))
		for _, path := range ready {
			if taken[path] {
				continue
			}
			taken[path] = true
			own, dice := strings.TrimSuffix(path, ".ready"), rand.New(rand.NewPCG(seed, uint64(len(taken))))
			s.masters.Go(func() {
				defer s.ledger.Open(filepath.Base(own) + ".done")
				if m := s.register(ctx, a, own); m != nil {
					defer m.Close()
					s.playMaster(ctx, a, m, dice)
				}
			})
		}
	}
}

// register returns nil if the attempt is over already.
func (s *soak) register(ctx context.Context, a *application, own string) *mastertest.Master {
	data, _ := os.ReadFile(own + ".tokens") // Parse reports what is missing.
	tokens, err := credentials.Parse(data)
	site, siteErr := conf.Read(own + ".xml")
	if err != nil || siteErr != nil {
		s.T.Errorf("%s: %v, %v", own, err, siteErr)
		return nil
	}
	address, _ := site.Get("yarn.resourcemanager.scheduler.address")
	m, _ := mastertest.Connect(ctx, a.id, address, tokens.Tokens[""])
	return m
}

// playMaster asks for some containers, and finishes the application once it has heard of the end of each. It gives up
// when its sidecar refuses a heartbeat.
func (s *soak) playMaster(ctx context.Context, a *application, m *mastertest.Master, dice *rand.Rand) {
	asked, open := 1+dice.IntN(4), 0
	request := &hadooppb.AllocateRequest{Ask: []*hadooppb.ResourceRequest{mastertest.Ask("*", int32(asked))}}
	mine := map[int64]*container{}
	for ; len(mine) < asked || open > 0; time.Sleep(heartbeat) {
		response, err := m.Allocate(request)
		if err != nil || ctx.Err() != nil {
			return
		}
		request = &hadooppb.AllocateRequest{}
		for _, granted := range response.AllocatedContainers {
			if mine[granted.Id.GetId()] != nil || len(mine) == asked {
				s.T.Errorf("job %s asked for %d containers, has %d, and got %v", m.Job(), asked, len(mine), granted.Id)
			}
			mine[granted.Id.GetId()] = a.add(&container{Container: granted, wait: dice.IntN(2) * dice.IntN(15)})
			open++
		}
		for _, status := range response.CompletedContainerStatuses {
			c := mine[status.ContainerId.GetId()]
			if c == nil || c.status != nil {
				s.T.Errorf("job %s heard of an end twice, or of a stranger's: %v", m.Job(), status)
				continue
			}
			c.status = status
			open--
		}
		for _, c := range mine {
			if c.waited++; c.status == nil && c.waited == c.wait+1 && !s.startContainer(m, c, dice) {
				request.Release = append(request.Release, c.Id)
			}
		}
	}
	a.mu.Lock()
	a.finished = true
	a.mu.Unlock()
	_ = m.Finish(hadooppb.FinalApplicationStatus_APP_SUCCEEDED, "") // If that fails, so does this attempt.
}

func (a *application) add(c *container) *container {
	id := ids.ContainerOf(c.Id)
	index, _ := app.Index(id)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.containers[attemptName{app.ContainerStage(id.Attempt.Number), index, 1}] = c
	return c
}

// startContainer reports false if the master is to release the container instead.
func (s *soak) startContainer(m *mastertest.Master, c *container, dice *rand.Rand) bool {
	if dice.IntN(6) == 0 {
		s.saw(roomReleased)
		return false
	}
	work := someWork(dice)
	c.started = true
	return m.Start(c.Container, mastertest.Shell(fmt.Sprintf("TICKS=%s FAIL=%s", work["TICKS"], work["FAIL"])+script)) == nil
}

// checkApplication holds what the masters heard against what their containers did.
func (s *soak) checkApplication(j *job, deeds map[attemptName]*deed) {
	a := j.application
	if a == nil {
		return
	}
	if j.end.State == api.State_STATE_SUCCEEDED {
		if s.saw(applicationsEnded); !a.finished {
			s.T.Errorf("job %d succeeded, and no master had finished it", j.id)
		}
	}
	for name := range deeds {
		if c := a.containers[name]; name.stage != app.MasterStage && name.stage != "cleanup" && (c == nil || !c.started) {
			s.T.Errorf("job %d: %v ran, and no master had started it", j.id, name)
		}
	}
	for name, c := range a.containers {
		did, heard := deeds[name], c.status.GetExitStatus()
		// A script that could not begin or go on, on a full disk, has a code of its own.
		if noted := did != nil && did.exit != ""; c.status != nil && (heard == 0 && !noted || heard >= 0 && noted && did.exit != fmt.Sprint(heard)) {
			s.T.Errorf("job %d: the master heard %v, and the container did %+v", j.id, c.status, did)
		}
		if did == nil {
			continue
		}
		if s.saw(containersRan); c.wait > 1 {
			s.saw(roomHeld)
		}
	}
}

package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// mostKnown bounds the references that are remembered. Forgetting one costs a lookup, not a pull.
const mostKnown = 10_000

// Store holds a node's images. It is safe for many goroutines, and does no I/O for one image while
// another waits for it.
type Store struct {
	dir     string
	owner   Owner
	ctx     context.Context
	close   context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	config  Config
	objects map[string]*object
	known   map[requestKey]resolved
	pulls   map[requestKey]*pull
	turns   map[string]chan struct{}
}

// requestKey is the same for requests that may share an answer. reader stands for the rights that it was read with.
type requestKey struct {
	ref, job, reader, file string
	owner                  Owner
}

// resolved is what a reference stands for.
type resolved struct {
	id      string
	env     []string
	command []string
	workDir string
	digest  string
}

func (i *Image) resolved() resolved { return resolved{i.ID, i.Env, i.Command, i.WorkDir, i.Digest} }

// pull is the work for one key. It goes on while anyone waits for it.
type pull struct {
	waiters int
	cancel  context.CancelFunc
	done    chan struct{}
	image   *Image // held until the last waiter has its own
	err     error
}

// Open opens or makes the store in dir, which no other account can enter. After a restart, Pin the images
// of the attempts that still run before the first Acquire or Free: nothing is pruned until then.
func Open(dir string, owner Owner, config Config) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{
		dir: dir, owner: owner, config: config, objects: map[string]*object{},
		known: map[requestKey]resolved{}, pulls: map[requestKey]*pull{}, turns: map[string]chan struct{}{},
	}
	if err := s.recover(); err != nil {
		return nil, fmt.Errorf("the image store in %s: %w", dir, err)
	}
	s.ctx, s.close = context.WithCancel(context.Background())
	return s, nil
}

// Configure changes the settings for later pulls.
func (s *Store) Configure(config Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.config = config
}

// Close stops the pulls and waits for them. Images stay on disk.
func (s *Store) Close() {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.workers.Wait()
}

// Acquire returns an image, after pulling it if need be. The error is ctx's, or else an *Error.
func (s *Store) Acquire(ctx context.Context, request Request) (*Image, error) {
	s.mu.Lock()
	config := s.config
	s.mu.Unlock()
	from, err := newSource(ctx, request, config)
	if err != nil {
		return nil, blameUnlessEnded(ctx, request, err)
	}
	from = ownedBy{from, cmp.Or(request.Owner, s.owner)}
	if image := s.lendKnown(from.key()); image != nil {
		return image, nil
	}
	image, p := s.join(from, config, request)
	if image != nil {
		return image, nil
	}
	defer s.leave(from.key(), p)
	select {
	case <-p.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if p.err != nil {
		return nil, blameUnlessEnded(ctx, request, p.err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lend(p.image.resolved()), nil
}

func blameUnlessEnded(ctx context.Context, request Request, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return blame(request.Ref, err)
}

// Pin holds the image with this ID, for an attempt that was running before a restart.
func (s *Store) Pin(id string) (*Image, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if image := s.lend(resolved{id: id}); image != nil {
		return image, nil
	}
	return nil, blame(id, onNode(errors.New("it is no longer on this node")))
}

// lend returns nil if the image is not on disk. The caller holds the lock.
func (s *Store) lend(r resolved) *Image {
	if !strings.HasPrefix(r.id, imagePrefix) || !s.hold(r.id) {
		return nil
	}
	return &Image{
		ID: r.id, Rootfs: filepath.Join(s.path(r.id), rootfsName), Digest: r.digest,
		Env: slices.Clone(r.env), Command: slices.Clone(r.command), WorkDir: r.workDir,
		release: func() { s.drop(r.id) },
	}
}

// join returns the image if it is known and on disk, and otherwise a pull that the caller must leave.
func (s *Store) join(from source, config Config, request Request) (*Image, *pull) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := from.key()
	if known := s.known[key]; s.usable(known.id) {
		return s.lend(known), nil
	}
	p := s.pulls[key]
	if p == nil {
		ctx, cancel := context.WithCancel(s.ctx)
		p = &pull{cancel: cancel, done: make(chan struct{})}
		if ctx.Err() != nil {
			p.err = errClosed
			close(p.done)
		} else {
			s.pulls[key] = p
			s.workers.Go(func() { s.run(ctx, config, from, request.claim(), p) })
		}
	}
	p.waiters++
	return nil, p
}

var errClosed = onNode(errors.New("the agent is stopping"))

func (s *Store) run(ctx context.Context, config Config, from source, claim Claim, p *pull) {
	image, err := s.fetch(ctx, config, from, claim)
	claim.Close()
	s.mu.Lock()
	if err != nil && s.ctx.Err() != nil {
		err = errClosed
	}
	if s.pulls[from.key()] == p {
		delete(s.pulls, from.key())
	}
	if err == nil {
		s.remember(from.key(), image)
	}
	p.image, p.err = image, err
	abandoned := p.waiters == 0
	s.mu.Unlock()
	if abandoned && image != nil {
		image.Release()
	}
	s.prune(config.CacheSize, false)
	close(p.done)
}

func (s *Store) leave(key requestKey, p *pull) {
	s.mu.Lock()
	p.waiters--
	last, image := p.waiters == 0, p.image
	if last && s.pulls[key] == p {
		delete(s.pulls, key)
	}
	s.mu.Unlock()
	if last {
		p.cancel()
		if image != nil {
			image.Release()
		}
	}
}

// remember needs the lock.
func (s *Store) remember(key requestKey, image *Image) {
	if len(s.known) >= mostKnown {
		for key, r := range s.known {
			if o := s.objects[r.id]; o == nil || o.holds == 0 || len(s.known) > mostKnown/2 {
				delete(s.known, key)
			}
		}
	}
	s.known[key] = image.resolved()
}

// takeTurn waits until nobody else works on the named thing, and returns the function that ends the turn.
func (s *Store) takeTurn(ctx context.Context, name string) (func(), error) {
	for {
		s.mu.Lock()
		busy := s.turns[name]
		if busy == nil {
			mine := make(chan struct{})
			s.turns[name] = mine
			s.mu.Unlock()
			return func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.turns, name)
				close(mine)
			}, nil
		}
		s.mu.Unlock()
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

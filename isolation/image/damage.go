package image

import (
	"log/slog"
	"strconv"
	"time"
)

// sealed accepts the names in an object's directory that never change.
func sealed(name string) bool {
	_, notData := strconv.Atoi(name)
	return name == rootfsName || name == entriesName || notData == nil
}

// inspect sets an object aside if something has removed or changed its files, so that the next pull makes it again.
// Unless always is set, a recent inspection will do.
func (s *Store) inspect(name string, always bool) {
	s.mu.Lock()
	o := s.objects[name]
	s.mu.Unlock()
	if o == nil {
		return
	}
	o.inspecting.Lock()
	defer o.inspecting.Unlock()
	s.mu.Lock()
	seal, damaged := o.Seal, o.damaged
	s.mu.Unlock()
	if damaged || !always && !seal.Due(o.inspected) {
		return
	}
	if seal.Holds(s.path(name), sealed) {
		o.inspected = time.Now()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects[name] != o {
		return // It was pruned meanwhile.
	}
	slog.Warn("part of the image store was removed or changed, and will be pulled again", "path", s.path(name))
	if err := s.setAside(name); err != nil {
		slog.Warn("could not set aside part of the image store", "error", err)
	}
	o.damaged = true
	if o.holds == 0 {
		delete(s.objects, name)
		s.workers.Go(func() { remove(o.remains...) })
	}
}

// usable reports whether an object is on disk, and not known to be damaged. It needs the lock.
func (s *Store) usable(name string) bool { return s.objects[name] != nil && !s.objects[name].damaged }

// lendKnown returns the image that a key is known to stand for, if it is on disk and whole.
func (s *Store) lendKnown(key requestKey) *Image {
	s.mu.Lock()
	known := s.known[key]
	s.mu.Unlock()
	s.inspect(known.id, false)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.usable(known.id) {
		return nil
	}
	return s.lend(known)
}

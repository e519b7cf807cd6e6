package logs

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/rpc"
)

// A client reads an aggregated file in several requests, one file after the other. So the last few are kept a while.
const (
	mostKept = 8
	keptFor  = 10 * time.Minute
)

// An aggregate is the file with the logs of an application's containers on one node.
type aggregate struct {
	application ids.Application
	node        string
	// ended is when the job ended, which differs after a retry.
	ended time.Time
	*spool
	// holders counts the requests that read it, and the list of recent ones.
	holders int
}

// aggregated returns a node's file, which the caller must release.
func (s *Server) aggregated(ctx context.Context, id ids.Application, job *api.Job, node string) (*aggregate, error) {
	file := &aggregate{application: id, node: node, ended: job.EndedAt.AsTime(), holders: 2}
	if kept := s.hold(file); kept != nil {
		return kept, nil
	}
	runs, err := s.runs(ctx, id, job)
	if err != nil {
		return nil, err
	}
	if runs = slices.DeleteFunc(runs, func(r run) bool { return r.Node != node }); len(runs) == 0 {
		return nil, rpc.FileNotFound.Errorf("%s had no container on the node %.100q", id, node)
	}
	if file.spool, err = newSpool(); err != nil {
		return nil, err
	}
	if err := s.write(ctx, file.spool, runs); err != nil {
		file.Close()
		return nil, err
	}
	s.mu.Lock()
	s.recent = append(s.recent, file)
	oldest, full := s.recent[0], len(s.recent) > mostKept
	s.mu.Unlock()
	if full {
		s.forget(oldest)
	}
	time.AfterFunc(keptFor, func() { s.forget(file) })
	return file, nil
}

func (s *Server) hold(like *aggregate) *aggregate {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kept := range s.recent {
		if kept.application == like.application && kept.node == like.node && kept.ended.Equal(like.ended) {
			kept.holders++
			return kept
		}
	}
	return nil
}

func (s *Server) release(file *aggregate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if file.holders--; file.holders == 0 {
		file.Close()
	}
}

func (s *Server) forget(file *aggregate) {
	s.mu.Lock()
	at := slices.Index(s.recent, file)
	if at >= 0 {
		s.recent = slices.Delete(s.recent, at, at+1)
	}
	s.mu.Unlock()
	if at >= 0 {
		s.release(file)
	}
}

// write makes a record of each container. Its value has each log's name, length and bytes.
func (s *Server) write(ctx context.Context, to *spool, runs []run) error {
	log, err := newSpool()
	if err != nil {
		return err
	}
	defer log.Close()
	file := newTFile(to)
	for _, r := range runs {
		file.begin(javaText(r.id.String()))
		for _, name := range fileNames {
			if err := s.fetch(ctx, r.Attempt, name, log); err != nil {
				return err
			}
			head := slices.Concat(javaText(name), javaText(strconv.FormatInt(log.size, 10)))
			if _, err := io.Copy(file, io.MultiReader(bytes.NewReader(head), log.reader())); err != nil {
				return err
			}
		}
		file.end()
	}
	return file.finish()
}

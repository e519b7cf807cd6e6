package election

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rung/rung/internal/fsync"
)

// Static is the election of an RM that has no others. Its store's lock on its
// file is what keeps a second one out.
type Static struct {
	self      Member
	epochFile string
	life      context.Context
	close     context.CancelCauseFunc
	term      atomic.Pointer[Term]
}

// NewStatic returns an election that self always wins at once. It counts its
// terms in epochFile, which it creates.
func NewStatic(self Member, epochFile string) *Static {
	life, end := context.WithCancelCause(context.Background())
	return &Static{self: self, epochFile: epochFile, life: life, close: end}
}

// Campaign begins a term.
func (s *Static) Campaign(ctx context.Context) (*Term, error) {
	if err := errors.Join(ctx.Err(), context.Cause(s.life)); err != nil {
		return nil, err
	}
	epoch, err := nextEpoch(s.epochFile)
	if err != nil {
		return nil, fmt.Errorf("counting the RM's epoch in %s: %w", s.epochFile, err)
	}
	term := newTerm(s.life, epoch)
	s.term.Store(term)
	return term, nil
}

// nextEpoch rewrites the file in place, which is atomic within a sector and
// works on a full disk.
func nextEpoch(path string) (uint64, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 512))
	if err != nil {
		return 0, err
	}
	epoch, err := strconv.ParseUint("0"+strings.TrimSpace(string(text)), 10, 63)
	if err != nil {
		// Agents refuse an epoch below one that they have seen, and no count has reached this.
		epoch = uint64(time.Now().Unix())
	}
	if _, err := file.WriteAt(fmt.Appendf(nil, "%-*d\n", max(len(text)-1, 0), epoch+1), 0); err != nil {
		return 0, err
	}
	return epoch + 1, errors.Join(file.Sync(), fsync.Dir(filepath.Dir(path)))
}

// Leader returns this RM during a term.
func (s *Static) Leader() (Member, bool) {
	self := s.self
	if term := s.term.Load(); term != nil && term.Err() == nil {
		self.Leader, self.Epoch = true, term.Epoch
	}
	return self, self.Leader
}

// Members lists this RM.
func (s *Static) Members(context.Context) ([]Member, error) {
	self, _ := s.Leader()
	return []Member{self}, nil
}

// Failover fails, since there is no other RM.
func (s *Static) Failover(context.Context, string) error {
	return errors.New("this cluster has one RM, so there is none to fail over to; run several with --etcd")
}

// Close ends the term.
func (s *Static) Close() error {
	s.close(ErrClosed)
	return nil
}

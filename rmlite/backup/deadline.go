package backup

import (
	"io"
	"time"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/errs"
)

// DefaultPatience is how long a backup's reader has for each step. No blob can be removed while a backup lasts.
const DefaultPatience = time.Minute

const step = resource.MiB

// impatient fails once its reader has kept it waiting too long over one step.
type impatient struct {
	to       *io.PipeWriter
	patience time.Duration
	// taken and waited are those of the present step.
	taken  resource.Bytes
	waited time.Duration
}

// withDeadline runs write, and passes what it writes on. If to blocks, the error comes while a goroutine is still
// in to.Write, which the caller must end.
func withDeadline(to io.Writer, patience time.Duration, write func(io.Writer) error) error {
	from, pipe := io.Pipe()
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(to, from)
		from.CloseWithError(err)
		copied <- err
	}()
	w := &impatient{to: pipe, patience: patience}
	if err := write(w); err != nil {
		pipe.CloseWithError(err)
		return err
	}
	_ = pipe.Close()
	return <-copied // Nothing is held any more, so the last piece may take its time.
}

func (w *impatient) Write(p []byte) (written int, err error) {
	for len(p) > 0 && err == nil {
		var n int
		n, err = w.writeSome(p[:min(len(p), int(step-w.taken))])
		written, p = written+n, p[n:]
	}
	return written, err
}

func (w *impatient) writeSome(p []byte) (int, error) {
	began := time.Now()
	timer := time.AfterFunc(w.patience-w.waited, func() { _ = w.to.CloseWithError(io.ErrNoProgress) })
	n, err := w.to.Write(p)
	if !timer.Stop() {
		return n, errs.Aborted.Errorf("the RM gave up the backup, because less than %s of it was read in %s, and no history can be removed meanwhile; "+
			"run `rung backup` again, and do not suspend it", step, w.patience)
	}
	w.waited += time.Since(began)
	w.taken += resource.Bytes(n)
	if w.taken == step {
		w.taken, w.waited = 0, 0
	}
	return n, err
}

package client

import (
	"io"

	"github.com/rung/rung/api"
)

// UseTicket makes the submission the job whose number NewTicket gave out.
func (s *Submission) UseTicket(ticket *api.Ticket) { s.request = ticket.RequestId }

// AddBundle sends a file of the job that the caller packs itself, and returns its hash. The bundle's one top-level
// entry has that name. pack may be called several times, and must write the same bytes each time.
func (s *Submission) AddBundle(name string, pack func(io.Writer) error) (hash string, err error) {
	if hash, err = s.add(upload{what: name, pack: pack}); err == nil {
		s.Spec.Files = append(s.Spec.Files, &api.File{Name: name, Hash: hash})
	}
	return hash, err
}

package client

import (
	"bytes"
	"io"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
)

// AddProgram sends an executable file that is held in memory. Tasks find it in their work directory.
func (s *Submission) AddProgram(name string, content []byte) error {
	hash, err := s.add(upload{what: name, pack: func(w io.Writer) error {
		out := bundle.NewWriter(w, bundle.Limits{})
		if err := out.AddExecutable(name, bytes.NewReader(content)); err != nil {
			return err
		}
		_, err := out.Close()
		return err
	}})
	s.Spec.Files = append(s.Spec.Files, &api.File{Name: name, Hash: hash, Bytes: int64(len(content))})
	return err
}

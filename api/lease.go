package api

import "slices"

// NeedsLease reports whether a stage's attempts are paused when their node loses touch with the RM. That keeps an old
// attempt from writing to a mount beside the one that replaces it.
func (s *StageSpec) NeedsLease() bool {
	return !s.GetNoRerun() && (s.GetAllMounts() || slices.ContainsFunc(s.GetMounts(), (*Mount).GetWritable))
}

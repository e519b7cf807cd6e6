package api

// WantsInterleaved reports whether the request is for both streams, in the order in which they were written.
func (r *LogRequest) WantsInterleaved() bool {
	return r.GetInterleaved() && r.GetStdoutOffset() >= 0 && r.GetStderrOffset() >= 0
}

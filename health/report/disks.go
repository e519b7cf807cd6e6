package report

// Disk is a disk that tasks write to.
type Disk struct {
	Dir string `json:"dir"`
	// LeftOut says why it gets no new tasks, and is empty if it does.
	LeftOut   string `json:"left_out,omitempty"`
	SizeBytes int64  `json:"size_bytes"`
	FreeBytes int64  `json:"free_bytes"`
	// Writable may be true of one that is left out for being nearly full.
	Writable bool `json:"writable"`
	// Slow says that a check of it has been waiting for longer than the interval, but has not yet failed.
	Slow bool `json:"slow,omitempty"`
	// HardLimit says that project quotas hold tasks to their limits, which are otherwise sampled.
	HardLimit     bool `json:"hard_limit"`
	FairBandwidth bool `json:"fair_bandwidth"`
}

// State says whether the disk gets new tasks.
func (d Disk) State() string {
	if d.LeftOut != "" {
		return "left out"
	}
	return "in use"
}

// Limit says how a task is held to its disk limit.
func (d Disk) Limit() string {
	if d.HardLimit {
		return "hard, by project quota"
	}
	return "sampled"
}

// Bandwidth says whether tasks get fair shares of it.
func (d Disk) Bandwidth() string {
	if d.FairBandwidth {
		return "shared fairly"
	}
	return "not controlled"
}

package cli

import (
	"fmt"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health/report"
)

type diskJSON struct {
	Dir           string `json:"dir"`
	LeftOut       string `json:"left_out,omitempty"`
	HardLimit     bool   `json:"hard_limit"`
	FairBandwidth bool   `json:"fair_bandwidth"`
}

func diskToJSON(d *api.Disk) diskJSON {
	return diskJSON{d.Dir, d.LeftOut, d.HardLimit, d.FairBandwidth}
}

func diskLine(d *api.Disk) string {
	disk := report.Disk{LeftOut: d.LeftOut, HardLimit: d.HardLimit, FairBandwidth: d.FairBandwidth}
	return "  " + safe(fmt.Sprintf("%s is %s; disk limits are %s; bandwidth is %s", d.Dir, disk.State(), disk.Limit(), disk.Bandwidth()))
}

package cli

import (
	"fmt"
	"slices"
	"strings"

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

func lacksADisk(node *api.Node) bool {
	return slices.ContainsFunc(node.GetDisks(), func(d *api.Disk) bool { return d.LeftOut != "" })
}

// withDisksLeftOut adds the disks that are left out to a node's reason. An unhealthy node's says so already.
func withDisksLeftOut(reason string, node *api.Node) string {
	for _, d := range node.Disks {
		if d.LeftOut != "" && !strings.Contains(node.Reason, d.LeftOut) {
			reason += fmt.Sprintf("; %s is left out: %s", d.Dir, d.LeftOut)
		}
	}
	return strings.TrimPrefix(reason, "; ")
}

func diskLine(d *api.Disk) string {
	disk := report.Disk{LeftOut: d.LeftOut, HardLimit: d.HardLimit, FairBandwidth: d.FairBandwidth}
	return "  " + safe(fmt.Sprintf("%s is %s; disk limits are %s; bandwidth is %s", d.Dir, disk.State(), disk.Limit(), disk.Bandwidth()))
}

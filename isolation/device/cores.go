package device

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v3/cpu"
	"golang.org/x/sys/unix"
)

// Core is a logical CPU.
type Core struct {
	ID, NUMA int
	// Physical is the same for the hardware threads of one core.
	Physical string
}

// Cores lists the logical CPUs on which this process may run.
func Cores() ([]Core, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("list this process's cores: %w", err)
	}
	infos, err := cpu.Info()
	if err != nil {
		return nil, fmt.Errorf("list the host's cores: %w", err)
	}
	physical := map[int]string{}
	for _, info := range infos {
		if info.CoreID != "" {
			physical[int(info.CPU)] = info.PhysicalID + "/" + info.CoreID
		}
	}
	var cores []Core
	for id := 0; len(cores) < allowed.Count(); id++ {
		if !allowed.IsSet(id) {
			continue
		}
		core := Core{ID: id, Physical: physical[id]}
		if core.Physical == "" {
			core.Physical = strconv.Itoa(id)
		}
		// A kernel without NUMA has no such link, and all cores are then in node 0.
		if links, _ := filepath.Glob(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/node[0-9]*", id)); len(links) > 0 {
			core.NUMA, _ = strconv.Atoi(strings.TrimPrefix(filepath.Base(links[0]), "node"))
		}
		cores = append(cores, core)
	}
	return cores, nil
}

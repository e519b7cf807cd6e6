package isolation

import (
	"testing"

	"github.com/rung/rung/isolation/device"
	"github.com/rung/rung/isolation/gangnet"
)

// An init has its ids from its start, so a task that took a spare would run as the shared account.
func TestOnlyTheSharedAccountTakesASpareAndDevicesAndGangsTakeNoUsedSandbox(t *testing.T) {
	gpus := []*device.Device{{Name: "example.com/gpu=0"}}
	plain := Spec{User: "ann", Job: "j"}
	for name, change := range map[string]func(*Spec){
		"a plain task":       func(*Spec) {},
		"with a device":      func(s *Spec) { s.Fence.Devices = gpus },
		"barred from one":    func(s *Spec) { s.Fence.Barred = gpus },
		"a member of a gang": func(s *Spec) { s.Gang = &gangnet.Gang{} },
	} {
		for _, as := range []*Person{nil, {Name: "ann", UID: 5001, GID: 5001}} {
			plain.As = as
			spec := plain
			change(&spec)
			if takes := (fit{}).saves(spec.fit()) != unfit; takes != (as == nil) {
				t.Errorf("%s, as %v: takes a spare is %v", name, as, takes)
			}
			if follows := plain.fit().saves(spec.fit()) != unfit; follows != (name == "a plain task") {
				t.Errorf("%s, as %v: takes a used sandbox is %v", name, as, follows)
			}
		}
	}
}

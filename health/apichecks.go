package health

import (
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health/report"
)

// Checks gives the checks that fail, and then those that warn, as the RM and its clients take them.
func (s Status) Checks() (checks []*api.Check) {
	for _, check := range slices.Concat(s.Failing, s.Warnings) {
		checks = append(checks, &api.Check{
			Code: check.Code, Failing: check.State == report.Failing, Since: timestamppb.New(check.Since), Text: check.Message, Advice: check.Advice,
			Mount: check.Mount, Disk: check.Disk, Devices: check.Devices,
		})
	}
	return checks
}

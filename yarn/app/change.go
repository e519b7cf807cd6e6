package app

import (
	"fmt"
	"time"

	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/yarn/hadooppb"
)

const (
	// NoExpiry is YARN's word for the end of a lifetime that has none.
	NoExpiry     = "UNLIMITED"
	expiryLayout = "2006-01-02T15:04:05.000-0700"
)

// Priority is the nearest that a job can have. YARN too lowers one that is above its maximum.
func Priority(priority *hadooppb.Priority) int32 {
	return min(max(priority.GetPriority(), -jobspec.MaxPriority), jobspec.MaxPriority)
}

// FormatExpiry writes the end of a lifetime as YARN does.
func FormatExpiry(at time.Time) string { return at.UTC().Format(expiryLayout) }

// ParseExpiry reads YARN's form, and also RFC 3339.
func ParseExpiry(text string) (time.Time, error) {
	for _, layout := range []string{expiryLayout, time.RFC3339} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("cannot read %.60q as the end of a lifetime; write it like 2031-03-01T08:00:00.000+0100", text)
}

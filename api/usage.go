package api

import (
	"maps"

	"google.golang.org/protobuf/types/known/durationpb"
)

// SumUsage returns two usages together, and changes neither. Either may be nil.
func SumUsage(a, b *Usage) *Usage {
	if a == nil {
		return b
	}
	if b == nil {
		return a
	}
	return &Usage{
		CpuTime:           sumDurations(a.CpuTime, b.CpuTime),
		ThrottledTime:     sumDurations(a.ThrottledTime, b.ThrottledTime),
		WallTime:          sumDurations(a.WallTime, b.WallTime),
		PeakMemoryBytes:   max(a.PeakMemoryBytes, b.PeakMemoryBytes),
		CoreSeconds:       a.CoreSeconds + b.CoreSeconds,
		MemoryByteSeconds: a.MemoryByteSeconds + b.MemoryByteSeconds,
		GpuSeconds:        a.GpuSeconds + b.GpuSeconds,
		CountSeconds:      sumByName(a.CountSeconds, b.CountSeconds),
	}
}

func sumByName(a, b map[string]float64) map[string]float64 {
	if len(a) == 0 {
		return b
	}
	sum := maps.Clone(a)
	for name, amount := range b {
		sum[name] += amount
	}
	return sum
}

// sumDurations avoids time.Duration, whose 292 years a large cluster uses up in a day.
func sumDurations(a, b *durationpb.Duration) *durationpb.Duration {
	nanos := a.GetNanos() + b.GetNanos()
	return &durationpb.Duration{Seconds: a.GetSeconds() + b.GetSeconds() + int64(nanos/1e9), Nanos: nanos % 1e9}
}

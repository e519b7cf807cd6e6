package measure

import (
	"fmt"
	"html"
	"os"
	"strings"
	"testing"
)

// Bar is one system in the chart.
type Bar struct {
	Label string
	*System
	Ours bool
}

// SaveChart writes bench/out/launch-rate.svg: a bar for each median, and a line through it from the least to the most.
func SaveChart(t testing.TB, bars ...Bar) {
	const left, width, top, row = 210.0, 440.0, 44, 34
	var most float64
	for _, bar := range bars {
		most = max(most, bar.Max)
	}
	x := func(rate float64) float64 { return left + width*rate/most }
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d" font-family="sans-serif" font-size="14" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="24" font-weight="bold">Launches of /bin/true a second (median and range)</text>
`, top+row*len(bars)+4)
	for i, bar := range bars {
		y, colour := top+row*i, "#b4bac4"
		if bar.Ours {
			colour = "#3b7ddd"
		}
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d" text-anchor="end">%s</text>`+"\n", left-10, y+16, html.EscapeString(bar.Label))
		fmt.Fprintf(&svg, `<rect x="%.0f" y="%d" width="%.1f" height="22" fill="%s"/>`+"\n", left, y, x(bar.TasksPerSecond)-left, colour)
		fmt.Fprintf(&svg, `<path d="M%.1f %dH%.1f" stroke="#222"/>`+"\n", x(bar.Min), y+11, x(bar.Max))
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%.0f</text>`+"\n", x(bar.Max)+8, y+16, bar.TasksPerSecond)
	}
	Check(t, os.WriteFile(OutFile(t, "launch-rate.svg"), []byte(svg.String()+"</svg>\n"), 0o644))
}

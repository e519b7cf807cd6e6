package resource

import (
	"strings"
	"testing"
)

func TestSizesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]Bytes{
		"512MiB": 512 * MiB, "512M": 512 * MiB, "512Mi": 512 * MiB, "2g": 2 * GiB,
		"1.5 GB": 1536 * MiB, " 100 b ": 100, ".5k": 512, "0": 0,
	} {
		if got, err := ParseBytes(text); err != nil || got != want {
			t.Errorf("ParseBytes(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestBadSizesNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"512": "ambiguous", "1,5G": "cannot read", "-1G": "cannot read", "": "cannot read", "99999999P": "too large",
	} {
		if _, err := ParseBytes(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseBytes(%q): %v; want %q", text, err, want)
		}
	}
}

func TestCPUIsReadAsCoresOrMillicores(t *testing.T) {
	for text, want := range map[string]Millicores{"2": 2000, "0.5": 500, "250m": 250} {
		if got, err := ParseCPU(text); err != nil || got != want {
			t.Errorf("ParseCPU(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"NaN", "-1", "0.0001", "1e9", "two"} {
		if got, err := ParseCPU(text); err == nil {
			t.Errorf("ParseCPU(%q) = %v; want an error", text, got)
		}
	}
}

func TestRoomPrintsInItsUnits(t *testing.T) {
	if got := (Room{CPU: 500, Memory: 1536 * MiB}).String(); got != "0.5 CPU and 1.5GiB" {
		t.Errorf("got %q", got)
	}
}

package device

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rung/rung/internal/resource"
)

func TestNVIDIAsReportIsFoundByIndexUUIDAndBus(t *testing.T) {
	uses := parseNVIDIA("0, GPU-a, 00000000:3B:00.0, 75, 1024\nUnable to determine the device handle for GPU1\n2, GPU-c, 00000001:00:00.0, [N/A], 7\n")
	for _, key := range []string{"0", "GPU-a", busKey("0000:3b:00.0")} {
		if got := uses[key]; got != (Use{0.75, resource.GiB}) {
			t.Errorf("%s has %v", key, got)
		}
	}
	if len(uses) != 3 {
		t.Errorf("a GPU that does not tell has a use: %v", uses)
	}
}

func TestAMDsUseIsReadFromSysfs(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"gpu_busy_percent": "25\n", "mem_info_vram_used": "4096\n"} {
		if _, known := readSysfs(dir); known {
			t.Errorf("it is known without %s", name)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, known := readSysfs(dir); !known || got != (Use{0.25, 4096}) {
		t.Errorf("got %v", got)
	}
}

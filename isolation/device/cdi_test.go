package device

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, dir string, files map[string]string) string {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// file has a device for each entry, which is a name and then its nodes.
func file(kind string, entries ...string) string {
	text := "cdiVersion: 0.6.0\nkind: " + kind + "\ndevices:\n"
	for _, entry := range entries {
		words := strings.Fields(entry)
		text += fmt.Sprintf("- name: %q\n  containerEdits:\n    deviceNodes:\n", words[0])
		for _, node := range words[1:] {
			text += "    - path: /x/" + node + "\n"
		}
	}
	return text
}

func own(c Catalog) string {
	var words []string
	for _, d := range c.Devices {
		words = append(words, d.Name+strings.ReplaceAll(fmt.Sprint(d.Own), "/x/", ""))
	}
	return strings.Join(words, " ")
}

func TestEachRealDeviceCountsOnce(t *testing.T) {
	nvidia := file("n.com/gpu", "0 nv0 card0", "1 nv1", "GPU-a nv0 card0", "GPU-b nv1", "all nv0 card0 nv1")
	const two = "n.com/gpu=0[card0 nv0] n.com/gpu=1[nv1]"
	for what, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"numbers, UUIDs and all":      {map[string]string{"etc/a.yaml": nvidia}, two},
		"saved on Windows":            {map[string]string{"etc/a.yaml": "\uFEFF" + strings.ReplaceAll(nvidia, "\n", "\r\n")}, two},
		"in two directories":          {map[string]string{"etc/a.yaml": file("n.com/gpu", "0 old"), "run/a.yaml": nvidia}, two},
		"under further kinds":         {map[string]string{"etc/a.yaml": nvidia, "etc/b.yaml": file("k8s.com/gpu", "x nv1"), "etc/c.yaml": file("m.com/gpu", "all nv0 card0 nv1 ctl")}, two},
		"seen otherwise by two tools": {map[string]string{"etc/a.yaml": nvidia, "etc/b.yaml": file("k8s.com/gpu", "x nv0 render0")}, two},
		"a node that all share":       {map[string]string{"etc/a.yaml": file("a.com/gpu", "0 render0 kfd", "1 render1 kfd", "all render0 render1 kfd")}, "a.com/gpu=0[render0] a.com/gpu=1[render1]"},
		"slices of one GPU":           {map[string]string{"etc/a.yaml": file("n.com/gpu", "0:0 nv0 cap1", "0:1 nv0 cap2")}, "n.com/gpu=0:0[cap1] n.com/gpu=0:1[cap2]"},
		"only all":                    {map[string]string{"etc/a.yaml": file("n.com/gpu", "all dxg")}, "n.com/gpu=all[dxg]"},
		"kinds that are no GPU":       {map[string]string{"etc/a.yaml": file("x.com/kvm", "a kvm"), "etc/b.yaml": file("x.com/fpga", "a fpga0")}, "x.com/fpga=a[fpga0]"},
	} {
		dir := write(t, t.TempDir(), c.files)
		if got := Read([]string{dir + "/etc", dir + "/run"}, map[string]string{"fpga": "x.com/fpga"}); own(got) != c.want || len(got.Faults) > 0 {
			t.Errorf("%s: got %s, %v", what, own(got), got.Faults)
		}
	}
}

func TestADamagedFileIsNamedAndTheOthersAreUsed(t *testing.T) {
	other := file("o.com/gpu", "0 other")
	for _, text := range []string{
		"", "\x00\xff", other[:40], "[1]", strings.Replace(other, "0.6.0", "9.0.0", 1), other + "    - null\n",
		other + "    hooks: [{hookName: poststop, path: /bin/true}]\n", other + "    mounts: [{hostPath: tmpfs, containerPath: /a, type: tmpfs}]\n",
	} {
		dir := write(t, t.TempDir(), map[string]string{"bad.yaml": text, "good.yaml": file("n.com/gpu", "0 nv0")})
		if got := Read([]string{dir}, nil); own(got) != "n.com/gpu=0[nv0]" || len(got.Faults) != 1 || !strings.Contains(got.Faults[0].Error(), dir+"/bad.yaml") {
			t.Errorf("%q: got %s, %v", text, own(got), got.Faults)
		}
	}
}

func TestACheckNamesWhatIsMissing(t *testing.T) {
	works := strings.Replace(file("n.com/gpu", "0 null"), "/x/", "/dev/", 1)
	for text, want := range map[string]string{
		works:                    "<nil>",
		file("n.com/gpu", "0 a"): "the device node /x/a is missing",
		works + "    mounts: [{hostPath: /x/libcuda.so.1, containerPath: /a}]\n": "the driver's file /x/libcuda.so.1 is missing",
		works + "    hooks: [{hookName: createContainer, path: /x/hook}]\n":      "the hook /x/hook is missing",
	} {
		if got := Read([]string{write(t, t.TempDir(), map[string]string{"a.yaml": text})}, nil).Devices[0].Check(); fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestAHostWithGPUsAndNoFileSaysWhatToRun(t *testing.T) {
	nvidia := write(t, t.TempDir(), map[string]string{nvidiaGPUs + "/0000:3b:00.0/information": "Model: \t A100\nDevice Minor: \t 2\n"})
	for root, want := range map[string]string{
		nvidia: "nvidia-ctk cdi generate", write(t, t.TempDir(), map[string]string{"dev/kfd": ""}): "amd-ctk cdi generate", t.TempDir(): "<nil>",
	} {
		if got := (Catalog{}).Undescribed(root); !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	if got := nvidiaInSysfs(nvidia, 195, 2); got != nvidia+"/sys/bus/pci/devices/0000:3b:00.0" {
		t.Errorf("the GPU is at %s", got)
	}
}

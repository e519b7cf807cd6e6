package health

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/testenv"
)

func TestANodeNeedsItsShareOfDisksAndAlwaysOne(t *testing.T) {
	for _, c := range []struct {
		share         Percent
		total, usable int
		want          report.State
	}{
		{25, 12, 3, report.OK}, {25, 12, 2, report.Failing}, {25, 3, 1, report.OK}, {25, 5, 1, report.Failing},
		{0, 3, 1, report.OK}, {0, 3, 0, report.Failing}, {100, 3, 3, report.OK}, {100, 3, 2, report.Failing},
	} {
		disks := make([]report.Disk, c.total)
		for i := c.usable; i < c.total; i++ {
			disks[i].LeftOut = "it is full"
		}
		if got := (DiskLimits{MinUsable: c.share}).judgeCount(disks); got.state != c.want {
			t.Errorf("%+v: %+v", c, got)
		}
	}
}

func TestADiskThatHangsOrFailsIsLeftOutAndComesBack(t *testing.T) {
	hung, broken := make(chan struct{}), atomic.Bool{}
	config := DefaultConfig()
	config.Listen, config.Interval, config.Timeout = Off, 10*time.Millisecond, time.Second
	config.WarnOnly = []string{"disk.work_dir.inodes"}
	config.Disk.MinFree, config.Disk.AmpleFree = nil, 1
	m, err := Start(config, Options{Daemon: RM, Name: "n1", Disks: []Disk{
		{Name: "work_dir", Dir: t.TempDir(), Optional: true, Ready: func() (Traits, error) { <-hung; return Traits{}, nil }},
		{Name: "work_dir", Dir: t.TempDir(), Optional: true, Ready: func() (Traits, error) {
			if broken.Load() {
				return Traits{}, errors.New("it is not mounted")
			}
			return Traits{HardLimit: true}, nil
		}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	testenv.Eventually(t, "only the hung disk to be left out", func() bool {
		s := m.Status()
		return s.Healthy() && s.Disks[0].Slow && strings.Contains(s.Disks[0].LeftOut, "did not answer") && s.Disks[1].LeftOut == "" && s.Disks[1].HardLimit
	})
	broken.Store(true)
	testenv.Eventually(t, "the loss of both to be named", func() bool {
		s := m.Status()
		return !s.Healthy() && strings.Contains(s.Reason(), "0 of its 2 work_dirs") && strings.Contains(s.Reason(), "not mounted") && !s.Disks[1].Writable
	})
	broken.Store(false)
	close(hung)
	testenv.Eventually(t, "both to come back", func() bool { return len(m.Status().Failing) == 0 })
}

package paths

import "testing"

func TestWithinGoesByWholeNames(t *testing.T) {
	for dir, want := range map[string]bool{"/": true, "/data": true, "/data/lab": true, "/dat": false, "/data/lab/raw": false, "/lab": false} {
		if got := Within("/data/lab", dir); got != want {
			t.Errorf("/data/lab within %s: got %t", dir, got)
		}
	}
}

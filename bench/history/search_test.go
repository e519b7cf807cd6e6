package history

import (
	"testing"
	"time"

	"github.com/rung/rung/api"
)

// BenchmarkSearchByPartOfAName times the searches that must go through all of a long history: the RM's first answer,
// which says how far it has looked, and the whole of `rung jobs --search`.
func BenchmarkSearchByPartOfAName(b *testing.B) {
	c, rm := rmWith(b, *finished)
	c.WaitRM(rm.Start())
	client := c.Client()
	for _, search := range []struct{ name, text, user, found string }{
		{"oldest", "report", "", "1\n"},
		{"none", "weekly", "", ""},
		{"oldest-of-user", "report", "user0", "1\n"},
		{"none-of-user", "weekly", "user0", ""},
	} {
		command := []string{"jobs", "-q", "--search", search.text}
		if search.user != "" {
			command = append(command, "--user", search.user)
		}
		var first, whole []float64
		for range 5 {
			began := time.Now()
			_, err := client.ListJobs(b.Context(), &api.ListJobsRequest{Search: search.text, User: search.user})
			check(b, err)
			first, began = append(first, time.Since(began).Seconds()*1000), time.Now()
			if found := c.Must(command...); found != search.found {
				b.Fatalf("the search for %q among the jobs of %q found %q", search.text, search.user, found)
			}
			whole = append(whole, time.Since(began).Seconds()*1000)
		}
		b.ReportMetric(median(first), search.name+"-first-ms")
		b.ReportMetric(median(whole), search.name+"-whole-ms")
	}
	b.ReportMetric(0, "ns/op")
}

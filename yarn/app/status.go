package app

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client/page"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
)

// The keys of a job's annotations. Whoever may list the job sees them, so they hold no secret.
const (
	keyID          = "yarn.id"
	keyType        = "yarn.type"
	keyTags        = "yarn.tags"
	keyUnmanaged   = "yarn.unmanaged"
	keyAttempt     = "yarn.attempt"
	keyRegistered  = "yarn.registered"
	keyHost        = "yarn.host"
	keyPort        = "yarn.port"
	keyTrackingURL = page.AddressKey
	keyProgress    = "yarn.progress"
	keyFinal       = "yarn.final_status"
	keyDiagnostics = "yarn.diagnostics"
)

// Together with the keys and the short values, these fit in jobspec.MaxAnnotationBytes.
const (
	maxTypeBytes        = 20 // As in YARN.
	maxTagsBytes        = 700
	maxHostBytes        = 255
	maxURLBytes         = 400
	maxDiagnosticsBytes = 1400
)

// Unknown is YARN's word for a text that it does not have.
const Unknown = "N/A"

// PageBase is the path of an application's tracking address. Masters put it before their pages' links.
func PageBase(id ids.Application) string { return "/proxy/" + id.String() }

// A Summary is what the submitter said of an application.
type Summary struct {
	ID        ids.Application
	Type      string
	Tags      []string
	Unmanaged bool
}

func (s Summary) annotations() (map[string]string, error) {
	annotations := map[string]string{keyID: s.ID.String(), keyType: Shorten(cmp.Or(s.Type, "YARN"), maxTypeBytes)}
	// Tools find and kill applications by their tags, so none may be cut.
	if tags := strings.Join(s.Tags, "\n"); len(tags) > maxTagsBytes {
		return nil, fmt.Errorf("the application's tags take %d bytes, and the limit is %d; use fewer or shorter ones", len(tags), maxTagsBytes)
	} else if tags != "" {
		annotations[keyTags] = Shorten(tags, maxTagsBytes)
	}
	if s.Unmanaged {
		annotations[keyUnmanaged] = "true"
	} else {
		annotations[page.BaseKey] = PageBase(s.ID)
	}
	return annotations, nil
}

// SummaryOf is false for a job that is not an application. Any user can annotate a job, so the id must be its own.
func SummaryOf(job *api.Job) (Summary, bool) {
	annotations := job.GetAnnotations()
	id, err := ids.ParseApplication(annotations[keyID])
	if err != nil || Job(id) != job.GetId() {
		return Summary{}, false
	}
	tags := strings.FieldsFunc(annotations[keyTags], func(r rune) bool { return r == '\n' })
	return Summary{ID: id, Type: annotations[keyType], Tags: tags, Unmanaged: annotations[keyUnmanaged] != ""}, true
}

// A Report is what the latest attempt's master has said.
type Report struct {
	// Attempt is 0 until a master has started.
	Attempt     int32
	Registered  bool
	Host        string
	Port        int32
	TrackingURL string
	Progress    float32
	// Final is undefined until the master has finished.
	Final       hadooppb.FinalApplicationStatus
	Finished    bool
	Diagnostics string
}

// Annotations returns every key of a report, so that it replaces the one before.
func (r Report) Annotations() map[string]string {
	annotations := map[string]string{
		keyAttempt: strconv.Itoa(int(r.Attempt)), keyProgress: strconv.FormatFloat(float64(r.Progress), 'g', 3, 32),
		keyHost: Shorten(r.Host, maxHostBytes), keyTrackingURL: Shorten(r.TrackingURL, maxURLBytes),
		keyDiagnostics: Shorten(r.Diagnostics, maxDiagnosticsBytes), keyRegistered: "", keyPort: "", keyFinal: "",
	}
	if r.Registered {
		annotations[keyRegistered], annotations[keyPort] = "true", strconv.Itoa(int(r.Port))
	}
	if r.Finished {
		annotations[keyFinal] = strings.TrimPrefix(r.Final.String(), "APP_")
	}
	return annotations
}

// ReportOf returns what still holds of the report in a job's annotations. A master that is killed or preempted cannot
// withdraw its registration, so that is left out while the next attempt waits for room.
func ReportOf(job *api.Job) Report {
	report := parseReport(job)
	if !report.Finished && masterWaits(job) {
		return Report{Attempt: report.Attempt, Diagnostics: report.Diagnostics}
	}
	return report
}

// CheckRetry refuses an application whose master has reported that it did not succeed. A master that has reported
// is never started again, so the retry would end at once in the same way.
func CheckRetry(job *api.Job) error {
	if report := ReportOf(job); report.Finished && report.Final != hadooppb.FinalApplicationStatus_APP_SUCCEEDED {
		return fmt.Errorf("job %d is a YARN application whose master has reported its final status, so it cannot be retried; submit it again", job.Id)
	}
	return nil
}

func masterWaits(job *api.Job) bool {
	tasks := job.GetTasks() // A job in a listing has no stages, only the counts of all its tasks.
	if stages := job.GetStages(); len(stages) > 0 {
		tasks = stages[0].Tasks
	}
	return job.GetAnnotations()[keyUnmanaged] == "" && tasks.GetPending() > 0 && tasks.GetRunning() == 0
}

// parseReport is the reverse of Annotations. A value that cannot be read is zero.
func parseReport(job *api.Job) Report {
	annotations := job.GetAnnotations()
	attempt, _ := strconv.ParseInt(annotations[keyAttempt], 10, 32)
	port, _ := strconv.ParseInt(annotations[keyPort], 10, 32)
	progress, _ := strconv.ParseFloat(annotations[keyProgress], 32)
	final, finished := hadooppb.FinalApplicationStatus_value["APP_"+annotations[keyFinal]]
	return Report{
		Attempt: int32(attempt), Registered: annotations[keyRegistered] != "", Host: annotations[keyHost], Port: int32(port),
		TrackingURL: annotations[keyTrackingURL], Progress: float32(progress),
		Final: hadooppb.FinalApplicationStatus(final), Finished: finished, Diagnostics: annotations[keyDiagnostics],
	}
}

// State returns an application's state, its final status, and the diagnostics that go with them. As in YARN, one whose
// master has finished is FINISHED whatever its final status, though the master's process may still be ending.
func State(job *api.Job) (hadooppb.YarnApplicationState, hadooppb.FinalApplicationStatus, string) {
	switch report := ReportOf(job); {
	case report.Finished:
		return hadooppb.YarnApplicationState_FINISHED, report.Final, report.Diagnostics
	case job.GetState() == api.State_STATE_SUCCEEDED:
		return hadooppb.YarnApplicationState_FINISHED, hadooppb.FinalApplicationStatus_APP_SUCCEEDED, ""
	case job.GetState() == api.State_STATE_FAILED:
		return hadooppb.YarnApplicationState_FAILED, hadooppb.FinalApplicationStatus_APP_FAILED, cmp.Or(report.Diagnostics, job.Reason)
	case job.GetState() == api.State_STATE_CANCELLED:
		return hadooppb.YarnApplicationState_KILLED, hadooppb.FinalApplicationStatus_APP_KILLED, job.Reason
	case report.Registered:
		return hadooppb.YarnApplicationState_RUNNING, hadooppb.FinalApplicationStatus_APP_UNDEFINED, ""
	default:
		return hadooppb.YarnApplicationState_ACCEPTED, hadooppb.FinalApplicationStatus_APP_UNDEFINED, report.Diagnostics
	}
}

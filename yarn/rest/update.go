package rest

import (
	"net/http"
	"strings"

	"github.com/rung/rung/yarn/hadooppb"
)

const lifetime = "LIFETIME"

type timeout struct {
	Type      string `json:"type"`
	Expiry    string `json:"expiryTime"`
	Remaining int64  `json:"remainingTimeInSeconds"`
}

func (a *API) priority(r *http.Request) (int32, error) {
	info, err := a.application(r)
	return info.Priority, err
}

func (a *API) timeouts(r *http.Request) (found []timeout, _ error) {
	report, err := a.report(r)
	for _, entry := range report.GetAppTimeouts() {
		found = append(found, timeout{lifetime, entry.ApplicationTimeout.GetExpireTime(), entry.ApplicationTimeout.GetRemainingTime()})
	}
	return found, err
}

func (a *API) timeout(r *http.Request) (timeout, error) {
	if kind := r.PathValue("type"); kind != "" && !strings.EqualFold(kind, lifetime) {
		return timeout{}, noTimeout(kind)
	}
	found, err := a.timeouts(r)
	if err == nil && len(found) == 0 {
		err = Errorf(http.StatusNotFound, "the application is still being submitted; ask again")
	}
	if err != nil {
		return timeout{}, err
	}
	return found[0], nil
}

func noTimeout(kind string) error {
	return Errorf(http.StatusBadRequest, "there is no timeout of the type %.50q; the only one is %s", kind, lifetime)
}

// changing reads a request's body, changes the application by it, and answers as a GET of the same thing does.
func changing[Body any](answer http.Handler, change func(*http.Request, *hadooppb.ApplicationId, Body) error) http.Handler {
	return call(func(w http.ResponseWriter, r *http.Request) error {
		id, err := applicationID(r.PathValue("id"))
		if err != nil {
			return err
		}
		body, err := read[Body](w, r)
		if err == nil {
			err = change(r, id.Proto(), body)
		}
		if err == nil {
			answer.ServeHTTP(w, r)
		}
		return err
	})
}

type wantedQueue struct {
	Queue string `json:"queue"`
}

func (a *API) move(r *http.Request, id *hadooppb.ApplicationId, wanted wantedQueue) error {
	_, err := a.Move(r.Context(), &hadooppb.MoveApplicationAcrossQueuesRequest{ApplicationId: id, TargetQueue: &wanted.Queue})
	return err
}

type wantedPriority struct {
	Priority *scalar[int32] `json:"priority"`
}

func (a *API) setPriority(r *http.Request, id *hadooppb.ApplicationId, wanted wantedPriority) error {
	if wanted.Priority == nil {
		return Errorf(http.StatusBadRequest, `the request has no priority; send one like {"priority": 8}`)
	}
	_, err := a.SetPriority(r.Context(), &hadooppb.UpdateApplicationPriorityRequest{
		ApplicationId: id, ApplicationPriority: &hadooppb.Priority{Priority: &wanted.Priority.value},
	})
	return err
}

type wantedTimeout struct {
	Timeout timeout `json:"timeout"`
}

func (a *API) setTimeout(r *http.Request, id *hadooppb.ApplicationId, wanted wantedTimeout) error {
	if !strings.EqualFold(wanted.Timeout.Type, lifetime) {
		return noTimeout(wanted.Timeout.Type)
	}
	_, err := a.SetTimeouts(r.Context(), &hadooppb.UpdateApplicationTimeoutsRequest{
		ApplicationId: id, ApplicationTimeouts: []*hadooppb.ApplicationUpdateTimeoutMap{{ExpireTime: &wanted.Timeout.Expiry}},
	})
	return err
}

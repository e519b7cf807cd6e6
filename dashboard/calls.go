package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/client"
)

const (
	maxRequest = 1 << 20
	// patience is short, since a page says that the RM is away and asks again.
	patience = 5 * time.Second
)

// questions and changes are all that a page may ask. The RM decides what the user may do.
// A question fails at once while no RM leads, so that the page can say so. A change waits out a failover.
func (s *Server) questions() map[string]http.Handler {
	c := s.client
	return map[string]http.Handler{
		"GetOverview": rmCall(c.GetOverview),
		"ListQueues":  rmCall(c.ListQueues),
		"GetNode":     rmCall(c.GetNode),
		"ListJobs":    rmCall(c.ListJobs),
		"GetJob":      rmCall(c.GetJob),
		"GetSpec":     rmCall(c.GetSpec),
		"GetUse":      rmCall(c.GetUse),
		"ListTasks":   rmCall(c.ListTasks),
		"WhyJob":      rmCall(c.WhyJob),
		"Nodes":       plainCall(s.nodes),
		"Log":         plainCall(s.log),
		"Outputs":     plainCall(s.outputs),
		"Download":    plainCall(s.offerOutputs),
		"SaveLog":     plainCall(s.offerLog),
	}
}

func (s *Server) changes() map[string]http.Handler {
	c := s.client
	return map[string]http.Handler{
		"Drain":       rmCall(c.Drain),
		"ResumeNodes": rmCall(c.ResumeNodes),
		"Pardon":      rmCall(c.Pardon),
		"Cancel":      rmCall(c.Cancel),
		"CancelTasks": rmCall(c.CancelTasks),
		"Hold":        rmCall(c.Hold),
		"Release":     rmCall(c.Release),
		"Submit":      plainCall(s.submit),
		"Retry":       plainCall(s.retry),
		"Update":      plainCall(s.update),
	}
}

func withoutRetries(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(client.WithoutRetries(r.Context())))
	})
}

// rmCall passes one of the contract's calls through, in its JSON form.
func rmCall[Request, Reply proto.Message](call func(context.Context, Request, ...grpc.CallOption) (Reply, error)) http.Handler {
	return jsonCall(func(ctx context.Context, body []byte) ([]byte, error) {
		var request Request
		request = request.ProtoReflect().Type().New().Interface().(Request)
		if err := protojson.Unmarshal(body, request); err != nil {
			return nil, err
		}
		reply, err := call(ctx, request)
		if err != nil {
			return nil, err
		}
		return protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(reply)
	})
}

// plainCall serves a call of the dashboard's own.
func plainCall[Request, Reply any](call func(context.Context, Request) (Reply, error)) http.Handler {
	return jsonCall(func(ctx context.Context, body []byte) ([]byte, error) {
		var request Request
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, err
		}
		reply, err := call(ctx, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(reply)
	})
}

type jsonCall func(ctx context.Context, body []byte) ([]byte, error)

func (call jsonCall) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	if err == nil {
		body, err = call(ctx, body)
	}
	if err != nil {
		refuse(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // The browser has left.
}

// refuse tells a page whether to ask again: only an outage is worth that.
func refuse(w http.ResponseWriter, err error) {
	switch code := status.Code(err); {
	case errors.Is(err, context.DeadlineExceeded) || code == codes.DeadlineExceeded:
		http.Error(w, "The RM does not answer.", http.StatusServiceUnavailable)
	case code == codes.Unavailable:
		http.Error(w, status.Convert(err).Message(), http.StatusServiceUnavailable)
	case errors.Is(err, errSpentLink):
		http.Error(w, err.Error(), http.StatusUnauthorized)
	default:
		http.Error(w, status.Convert(err).Message(), http.StatusBadRequest)
	}
}

var errSpentLink = errors.New("this link has been used, or has expired")

func (s *Server) login(_ context.Context, secret string) (key string, err error) {
	if _, valid := s.links.redeem(secret, time.Now()); !valid {
		return "", errSpentLink
	}
	return s.key, nil
}

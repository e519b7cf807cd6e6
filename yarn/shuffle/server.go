// Package shuffle is MapReduce's shuffle service. It runs in the agent, and serves the maps' outputs from a job's
// directory to the reducers that hold the job's token. All that it knows is in that directory.
package shuffle

import (
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rung/rung/internal/lazy"
)

const (
	// A connection holds at most one request, two open files and the job's directory.
	maxConnections = 2048
	// The other connections are for requests that are being read, or told to try again.
	maxTransfers    = 1536
	maxJobTransfers = 512
	// This bounds a connection's memory. A reducer names at most 20 maps, and Hadoop's own service takes URLs of 4 KiB.
	maxRequestBytes = 8 << 10

	requestPatience = 10 * time.Second
	// A reducer must take stride bytes within readPatience, which is Hadoop's own limit on silence.
	stride       = 4 << 20
	readPatience = 3 * time.Minute
)

// Dirs returns the paths of the wanted jobs' directories on this host. A job has several if the host runs several nodes.
type Dirs func(wanted func(job uint64) bool) []string

type server struct {
	dirs      Dirs
	gate      *gate
	transfers transfers
}

type connKey struct{}

// Serve answers reducers until ctx ends, and then closes the listener.
func Serve(ctx context.Context, listener net.Listener, dirs Dirs) error {
	s := &server{dirs: dirs, gate: newGate(listener, maxConnections), transfers: transfers{byJob: map[uint64]int{}}}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /mapOutput", s.serve)
	web := &http.Server{
		Handler: routes, ReadTimeout: requestPatience, WriteTimeout: readPatience, MaxHeaderBytes: maxRequestBytes,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				s.gate.leave(conn)
			}
		},
	}
	web.SetKeepAlivesEnabled(false) // As in Hadoop.
	defer context.AfterFunc(ctx, func() { web.Close() })()
	if err := web.Serve(s.gate); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

var (
	jobPattern = lazy.Regexp(`^job_\d+_(\d+)$`)
	// Tez's attempts have other parts than MapReduce's.
	attemptPattern = lazy.Regexp(`^attempt_\w+$`)
)

type request struct {
	job      uint64
	reducer  int32
	attempts []string
	// signed is the text that the reducer has signed, and proof its signature.
	signed, proof string
}

func parse(r *http.Request) (request, error) {
	query, bad := r.URL.Query(), errors.New("a request needs one job, one reduce, and map attempts with commas between")
	match := jobPattern().FindStringSubmatch(query.Get("job"))
	reducer, err := strconv.ParseUint(query.Get("reduce"), 10, 31)
	if match == nil || err != nil {
		return request{}, bad
	}
	// The port is the one that the reducer dialled.
	_, port, _ := net.SplitHostPort(r.Host)
	q := request{reducer: int32(reducer), signed: port + r.RequestURI, proof: r.Header.Get("UrlHash")}
	q.attempts = strings.Split(strings.Join(query["map"], ","), ",")
	if q.job, err = strconv.ParseUint(match[1], 10, 64); err != nil {
		return request{}, bad
	}
	for _, attempt := range q.attempts {
		if !attemptPattern().MatchString(attempt) {
			return request{}, bad
		}
	}
	return q, nil
}

func (s *server) serve(w http.ResponseWriter, r *http.Request) {
	// Hadoop's reducers insist on these two, spelled so.
	w.Header()["name"], w.Header()["version"] = []string{"mapreduce"}, []string{"1.0.0"}
	q, err := parse(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	dirs, key := s.open(q)
	for _, dir := range dirs {
		defer dir.Close()
	}
	if len(dirs) == 0 {
		http.Error(w, "the request is not signed with the token of a job that has map outputs on this node", http.StatusUnauthorized)
		return
	}
	if !s.transfers.begin(q.job) {
		w.Header().Set("Retry-After", "1000") // Hadoop reads milliseconds.
		http.Error(w, "the job already has its share of this node's transfers; try again", http.StatusTooManyRequests)
		return
	}
	defer s.transfers.end(q.job)
	s.gate.admit(r.Context().Value(connKey{}).(net.Conn))
	w.Header()["ReplyHash"] = []string{sign(key, q.proof)}
	send(w, dirs, q)
}

// open returns the job's directories whose key has signed the request.
func (s *server) open(q request) (dirs []jobDir, key []byte) {
	for _, path := range s.dirs(func(job uint64) bool { return job == q.job }) {
		root, err := os.OpenRoot(path)
		if err != nil {
			continue
		}
		if own, err := (jobDir{root}).key(); err == nil && hmac.Equal([]byte(sign(own, q.signed)), []byte(q.proof)) {
			dirs, key = append(dirs, jobDir{root}), own
		} else {
			root.Close()
		}
	}
	return dirs, key
}

type found struct {
	dir jobDir
	segment
}

func findIn(dirs []jobDir, attempt string, reducer int32) (f found, err error) {
	for _, f.dir = range dirs {
		if f.segment, err = f.dir.find(attempt, reducer); err == nil {
			break
		}
	}
	return f, err
}

// send states the length first, which lets the kernel copy from the files to the socket.
func send(w http.ResponseWriter, dirs []jobDir, q request) {
	segments, length := make([]found, len(q.attempts)), int64(0)
	for i, attempt := range q.attempts {
		var err error
		if segments[i], err = findIn(dirs, attempt, q.reducer); err != nil {
			http.Error(w, fmt.Sprintf("the output of %s cannot be served: %v", attempt, err), http.StatusNotFound)
			return
		}
		length += int64(len(segments[i].header)) + segments[i].length
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
	for _, s := range segments {
		// The reducer sees that the reply is cut short, and tells its master.
		if s.send(w) != nil {
			return
		}
	}
}

func (f found) send(w http.ResponseWriter) error {
	file, _, err := f.dir.open(f.file)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(f.offset, io.SeekStart); err != nil {
		return err
	}
	_, err = w.Write(f.header)
	for left := f.length; left > 0 && err == nil; left -= stride {
		if err = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(readPatience)); err == nil {
			_, err = io.CopyN(w, file, min(left, stride))
		}
	}
	return err
}

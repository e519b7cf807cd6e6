package logs

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/rest"
	"github.com/rung/rung/yarn/rpc"
)

const (
	fileSystemRoot = "/webhdfs/v1"
	// nodeSuffix is the port of a node's id, as it stands in a file's name.
	nodeSuffix = "_0"
	// endWithin is how long a request waits for the job of a finished application to end, so that its logs are whole.
	// Clients give up after a minute.
	endWithin = 45 * time.Second
)

// Folder is the value of yarn.nodemanager.remote-app-log-dir for a gateway with this web address.
func Folder(address string) string { return "webhdfs://" + address + "/logs" }

// A place is an application's folder, or with a node the file in it.
type place struct {
	id   ids.Application
	job  *api.Job
	node string
}

// locate ignores what comes before the application's id, since Hadoop's releases put different folders there.
// The newer ones look in their own layout and then in the older, and would print twice what is in both.
func (s *Server) locate(r *http.Request) (p place, err error) {
	names := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	if node, isFile := strings.CutSuffix(names[len(names)-1], nodeSuffix); isFile {
		p.node, names = node, names[:len(names)-1]
	}
	newLayout := len(names) > 3 && strings.HasPrefix(names[len(names)-3], "bucket-")
	if p.id, err = ids.ParseApplication(names[len(names)-1]); err != nil || newLayout {
		return p, rpc.FileNotFound.Errorf("there is no %.300q; this file system has only the logs of applications that have ended", r.URL.Path)
	}
	if p.job, err = s.Own(r.Context(), p.id); err != nil || p.job.State.Ended() {
		return p, err
	}
	if state, _, _ := app.State(p.job); state <= hadooppb.YarnApplicationState_RUNNING {
		return p, rpc.FileNotFound.Errorf("%s has not ended, so its logs are not aggregated", p.id)
	}
	waiting, cancel := context.WithTimeout(r.Context(), endWithin)
	defer cancel()
	if _, err := s.Client.Wait(waiting, p.job.Id); err != nil {
		return p, rest.Errorf(http.StatusServiceUnavailable, "%s is still stopping; ask again later, or use `rung logs %d`", p.id, p.job.Id)
	}
	p.job, err = s.Own(r.Context(), p.id)
	return p, err
}

type fileStatus struct {
	Name        string `json:"pathSuffix"`
	Type        string `json:"type"`
	Length      int64  `json:"length"`
	Owner       string `json:"owner"`
	Group       string `json:"group"`
	Permission  string `json:"permission"`
	Accessed    int64  `json:"accessTime"`
	Modified    int64  `json:"modificationTime"`
	BlockSize   int64  `json:"blockSize"`
	Replication int    `json:"replication"`
}

func (p place) status(kind, name string, length int64) fileStatus {
	return fileStatus{Name: name, Type: kind, Length: length, Owner: p.job.User, Group: p.job.User, Permission: "500", Modified: p.job.EndedAt.AsTime().UnixMilli()}
}

func (s *Server) serveFileSystem(w http.ResponseWriter, r *http.Request) {
	operation := strings.ToUpper(r.URL.Query().Get("op"))
	if operation == "GETSERVERDEFAULTS" {
		rest.Object("FsServerDefaults", serverDefaults).ServeHTTP(w, r)
		return
	}
	p, err := s.locate(r)
	if err != nil {
		rest.Fail(w, err)
		return
	}
	switch {
	case operation == "LISTSTATUS" && p.node == "":
		rest.Object("FileStatuses", func(r *http.Request) (map[string][]fileStatus, error) { return s.list(r.Context(), p) }).ServeHTTP(w, r)
	case operation == "GETFILESTATUS":
		rest.Object("FileStatus", func(r *http.Request) (fileStatus, error) { return s.describe(r.Context(), p) }).ServeHTTP(w, r)
	case operation == "OPEN" && p.node != "":
		err = s.open(w, r, p)
	default:
		err = rest.Errorf(http.StatusBadRequest, "this file system does not serve %.50q here; it can only list folders, and describe and read files", operation)
	}
	if err != nil {
		rest.Fail(w, err)
	}
}

// serverDefaults are asked for before a file is opened. Only the buffer's size is of use to a reader.
func serverDefaults(*http.Request) (map[string]int, error) {
	return map[string]int{"fileBufferSize": 64 << 10}, nil
}

// list leaves out the files' lengths, which are known only once they are made. Clients ask for each as they open it.
func (s *Server) list(ctx context.Context, p place) (map[string][]fileStatus, error) {
	runs, err := s.runs(ctx, p.id, p.job)
	files := []fileStatus{}
	for _, r := range runs {
		if file := p.status("FILE", r.Node+nodeSuffix, 0); !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return map[string][]fileStatus{"FileStatus": files}, err
}

func (s *Server) describe(ctx context.Context, p place) (fileStatus, error) {
	if p.node == "" {
		return p.status("DIRECTORY", "", 0), nil
	}
	file, err := s.aggregated(ctx, p.id, p.job, p.node)
	if err != nil {
		return fileStatus{}, err
	}
	defer s.release(file)
	return p.status("FILE", "", file.size), nil
}

// open first sends the client on, as a NameNode does to a DataNode. Some clients cannot seek without that.
func (s *Server) open(w http.ResponseWriter, r *http.Request, p place) error {
	query := r.URL.Query()
	if !query.Has("data") {
		query.Set("data", "true")
		http.Redirect(w, r, "http://"+r.Host+r.URL.EscapedPath()+"?"+query.Encode(), http.StatusTemporaryRedirect)
		return nil
	}
	file, err := s.aggregated(r.Context(), p.id, p.job, p.node)
	if err != nil {
		return err
	}
	defer s.release(file)
	offset, err := strconv.ParseInt(cmp.Or(query.Get("offset"), "0"), 10, 64)
	if err != nil || offset < 0 || offset > file.size {
		return rest.Errorf(http.StatusBadRequest, "offset must be a number from 0 to %d", file.size)
	}
	length := file.size - offset
	if asked, err := strconv.ParseInt(query.Get("length"), 10, 64); err == nil && asked >= 0 {
		length = min(length, asked)
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
	_, _ = io.Copy(w, io.NewSectionReader(file.reader(), offset, length)) // A client that seeks hangs up.
	return nil
}

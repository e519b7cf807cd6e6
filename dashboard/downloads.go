package dashboard

import (
	"context"
	"io"
	"mime"
	"net/http"
	"time"
)

const downloadLife = time.Minute

// download is a file that a browser may save.
type download struct {
	name  string
	write func(context.Context, io.Writer) error
}

// offer gives a path that works once, since a browser sends no key when it saves a file.
// Its callers look for a refusal first, while a page can still show it.
func (s *Server) offer(name string, write func(context.Context, io.Writer) error) string {
	return "/download/" + s.downloads.issue(download{name, write}, time.Now(), downloadLife)
}

// download serves a file so that a browser can only save it: a task's HTML must never run in this origin.
func (s *Server) download(w http.ResponseWriter, r *http.Request) {
	file, valid := s.downloads.redeem(r.PathValue("ticket"), time.Now())
	if !valid {
		refuse(w, errSpentLink)
		return
	}
	w.Header().Set("Content-Security-Policy", "sandbox allow-downloads; default-src 'none'")
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": file.name}))
	// Once the browser has the headers, a failure is one of the download, and leaves the page where it is.
	if http.NewResponseController(w).Flush() != nil || file.write(r.Context(), w) != nil {
		panic(http.ErrAbortHandler) // A file that was cut must not look whole.
	}
}

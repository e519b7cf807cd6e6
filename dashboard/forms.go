package dashboard

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/yamlfile"
)

// form is what a person typed into a page's fields, which are read as the command line's flags are.
type form struct {
	// ID is chosen at random when the form is shown.
	ID string
	// Job is the job that is retried, changed or copied.
	Job uint64 `json:",string"`
	// Fields lacks those that are to stay as the job has them.
	Fields map[string]string

	refusal error
}

// requestID makes a second try of the same form harmless, and a form that was edited a new request.
func (f *form) requestID() string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %d %q", f.ID, f.Job, f.Fields)))
}

// read sets a value from the field of a name, if the form has that field. A blank one gives the zero value.
func read[T any](f *form, name string, into *T, parse func(string) (T, error)) {
	text, given := f.Fields[name]
	if !given || f.refusal != nil {
		return
	}
	var value T
	text = strings.TrimSpace(text)
	if text != "" {
		var err error
		if value, err = parse(text); err != nil {
			f.refusal = fmt.Errorf("%s: %w", name, err)
		}
	}
	*into = value
}

// readLimits reads the fields that a new job and a retry share.
func (f *form) readLimits(size *api.Room, disk *int64, timeLimit **durationpb.Duration) {
	read(f, "cpu", &size.Millicores, aboveZero(resource.ParseCPU))
	read(f, "memory", &size.MemoryBytes, aboveZero(resource.ParseBytes))
	read(f, "gpus", &size.Gpus, whole[int64])
	read(f, "disk", disk, aboveZero(resource.ParseBytes))
	read(f, "time", timeLimit, length)
}

// The RM would take a zero for its default.
var errZero = errors.New("it must be more than 0; give an amount, or leave it blank")

func aboveZero[T ~int64](parse func(string) (T, error)) func(string) (int64, error) {
	return func(text string) (int64, error) {
		value, err := parse(text)
		if err == nil && value == 0 {
			err = errZero
		}
		return int64(value), err
	}
}

func length(text string) (*durationpb.Duration, error) {
	value, err := yamlfile.ParseDuration(text)
	if err == nil && value == 0 {
		err = errZero
	}
	return durationpb.New(value), err
}

func whole[T int32 | uint32 | int64](text string) (T, error) {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || int64(T(value)) != value {
		return 0, fmt.Errorf("%.60q is not a whole number that fits here", text)
	}
	return T(value), nil
}

func count(text string) (uint32, error) {
	value, err := whole[uint32](text)
	if err == nil && value == 0 {
		err = errZero
	}
	return value, err
}

func verbatim(text string) (string, error) { return text, nil }

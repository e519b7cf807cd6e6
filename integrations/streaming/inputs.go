package streaming

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/lazy"
	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/yarn/hdfs"
)

// sentInputs is the folder, in a task's work directory, of the inputs that were sent with the job.
const sentInputs = ".streaming-input"

// hostsBytes is the part of a job's description that the hosts of its maps may take.
const hostsBytes = int(jobspec.MaxSpecBytes) * 5 / 8

type input struct {
	// path is absolute, or a URL.
	path string
	size int64
	// Only a file on HDFS has these.
	id        uint64
	blockSize int64
	blocks    []hdfs.Block
}

// splits returns an item for each map task, and the nodes that have its data.
// A file on HDFS or beneath a mount is read in place, and any other is sent with the job.
func (j *Job) splits(s *client.Submission, mounts []*api.Mount, scratch string) (items *client.Items, nodes [][]string, err error) {
	inputs, err := j.listInputs()
	if err != nil {
		return nil, nil, err
	}
	items = &client.Items{}
	most := j.splitSize(inputs)
	for i, in := range inputs {
		path := in.path
		if in.blockSize == 0 && !slices.ContainsFunc(mounts, func(m *api.Mount) bool { return paths.Within(in.path, m.Path) }) {
			path = filepath.Join(sentInputs, fmt.Sprint(i))
			if err := errors.Join(os.MkdirAll(filepath.Join(scratch, sentInputs), 0o755), os.Symlink(in.path, filepath.Join(scratch, path))); err != nil {
				return nil, nil, err
			}
		}
		for start, length := range in.cut(int64(j.leastSplit), most) {
			nodes = append(nodes, j.remotes.nodesAt(in, start+length/2))
			if len(nodes) > maxSplits {
				return nil, nil, fmt.Errorf("the input makes more than %d map tasks; give a larger --split, or join small files", maxSplits)
			}
			if err := items.Add(in.item(path, start, length)); err != nil {
				return nil, nil, err
			}
		}
	}
	return items, nodes, send(s, filepath.Join(scratch, sentInputs))
}

// item describes a split to its task, which finds the file at path.
func (in input) item(path string, start, length int64) map[string]string {
	item := map[string]string{
		pathVariable: path, nameVariable: in.path, startVariable: fmt.Sprint(start), lengthVariable: fmt.Sprint(length),
		client.ItemVariable: fmt.Sprintf("%s from byte %d", filepath.Base(in.path), start),
	}
	if in.id != 0 {
		item[idVariable] = fmt.Sprint(in.id)
	}
	return item
}

// cut yields the start and the length of each split. None crosses from block to block, unless least asks for that.
func (in input) cut(least, most int64) iter.Seq2[int64, int64] {
	return func(yield func(start, length int64) bool) {
		if in.size == 0 || decompressor(in.path) != nil {
			yield(0, in.size)
			return
		}
		stretch := min(max(cmp.Or(in.blockSize, in.size), least), in.size)
		for from := int64(0); from < in.size; from += stretch {
			// Equal splits end together, where full ones and a remnant would leave room idle.
			size := min(stretch, in.size-from)
			length := (size-1)/((size-1)/most+1) + 1
			for start := int64(0); start < size; start += length {
				if !yield(from+start, min(length, size-start)) {
					return
				}
			}
		}
	}
}

// send adds the folder of links to the job's files, if any input is in it.
func send(s *client.Submission, links string) error {
	// With a time of its own, the folder would make the same input a new upload for every job.
	err := os.Chtimes(links, time.Time{}, time.Unix(0, 0))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err = cmp.Or(err, s.AddFile(links)); err != nil {
		return fmt.Errorf("cannot send the input (with --mount, one on a shared file system is read in place): %w", err)
	}
	return nil
}

// splitSize is the most input of a map task. As in Hadoop, a number of maps can lower it, and a least size wins over both.
func (j *Job) splitSize(inputs []input) int64 {
	size := int64(j.Split)
	if j.leastMaps > 0 {
		var total int64
		for _, in := range inputs {
			total += in.size
		}
		size = min(size, (total-1)/int64(j.leastMaps)+1)
	}
	return max(size, int64(j.leastSplit), 1)
}

func (j *Job) listInputs() (inputs []input, err error) {
	for _, pattern := range j.Inputs {
		found, err := j.expand(pattern)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, found...)
	}
	if len(inputs) == 0 {
		return nil, errors.New("the input holds no files; those whose names begin with _ or . are left out")
	}
	return inputs, nil
}

// expand returns the files that one --input names. As in Hadoop, it may be a list with commas.
func (j *Job) expand(text string) (inputs []input, err error) {
	from, pattern := store(thisHost{}), text
	if _, missing := os.Stat(text); missing != nil {
		if first, rest, several := cutOutsideBraces(text); several {
			inputs, err = j.expand(first)
			more, failure := j.expand(rest)
			return append(inputs, more...), errors.Join(err, failure)
		}
		if isURL(text) {
			if from, pattern, err = j.remotes.locate(text); err != nil {
				return nil, err
			}
		}
	}
	matches := []string{pattern}
	if _, missing := from.Stat(pattern); missing != nil {
		if matches, err = glob(from, pattern); err != nil {
			return nil, fmt.Errorf("cannot read the input %q: %w", text, err)
		} else if len(matches) == 0 && isURL(text) {
			return nil, fmt.Errorf("the input %q matches no file or folder; check the path", text)
		} else if len(matches) == 0 {
			return nil, fmt.Errorf("the input %q matches no file or folder on this host; check the path, or write hdfs:///PATH for HDFS", text)
		}
		matches = slices.DeleteFunc(matches, hidden)
	}
	for _, match := range matches {
		found, err := filesOf(from, match)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, found...)
	}
	return inputs, nil
}

// filesOf returns a file, or the files in a folder.
func filesOf(from store, path string) (inputs []input, err error) {
	info, err := from.Stat(path)
	if err != nil {
		return nil, err
	} else if !info.IsDir() {
		in, err := examine(from, path, info)
		return []input{in}, err
	}
	names, err := from.names(path)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.DeleteFunc(names, hidden) {
		file := filepath.Join(path, name)
		if info, err = from.Stat(file); err != nil {
			return nil, err
		}
		in, err := examine(from, file, info)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, in)
	}
	return inputs, nil
}

func cutOutsideBraces(list string) (first, rest string, found bool) {
	depth := 0
	for i, r := range list {
		switch {
		case r == '{':
			depth++
		case r == '}':
			depth--
		case r == ',' && depth <= 0:
			return list[:i], list[i+1:], true
		}
	}
	return list, "", false
}

var innermostBraces = lazy.Regexp(`\{[^{}]*\}`)

// negations turns the [!a] of Hadoop and of shells into Go's [^a]. Go would read it as either of the two characters.
var negations = strings.NewReplacer(`\\`, `\\`, `\[`, `\[`, "[!", "[^")

// glob also takes Hadoop's {a,b}. A file that several choices match is given once.
func glob(from store, pattern string) (matches []string, err error) {
	at := innermostBraces().FindStringIndex(pattern)
	if at == nil {
		return from.Glob(negations.Replace(pattern))
	}
	for choice := range strings.SplitSeq(pattern[at[0]+1:at[1]-1], ",") {
		more, err := glob(from, pattern[:at[0]]+choice+pattern[at[1]:])
		if err != nil {
			return nil, err
		}
		matches = append(matches, more...)
	}
	slices.Sort(matches)
	return slices.Compact(matches), nil
}

// hidden is true of markers such as _SUCCESS, so that one job's output can be the next one's input.
func hidden(path string) bool { return strings.ContainsAny(filepath.Base(path)[:1], "_.") }

// examine refuses a file that would reach the mapper as something other than its lines.
func examine(from store, path string, info fs.FileInfo) (in input, err error) {
	switch {
	case info.IsDir():
		return in, fmt.Errorf("the input holds the folder %q; name the folders that hold files, with a glob such as 'logs/*'", path)
	case !info.Mode().IsRegular():
		return in, fmt.Errorf("the input %q is not a file; write it to one first", path)
	case slices.Contains([]string{".zst", ".xz", ".lz4", ".lzo", ".snappy", ".deflate", ".zip"}, extension(path)):
		return in, fmt.Errorf("the input %q is packed in a way that is not supported; unpack it, or use .gz or .bz2", path)
	}
	return from.describe(path, info)
}

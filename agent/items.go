package agent

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
)

const (
	itemVariable = "RUNG_ITEM"
	// maxItemLine is above what the kernel takes as an environment.
	maxItemLine = 8 << 20
	offsetSize  = 8
)

// item returns the further environment that the attempt's line of the stage's items gives it.
func (a *Agent) item(t *attempt) (item map[string]string, err error) {
	hash := t.stage().GetItems()
	if hash == "" {
		return nil, nil
	} else if !jobspec.IsHash(hash) {
		return nil, badJob("the hash of the items is not valid")
	}
	dir, err := a.cached(t, "items"+hash, func(dir string) (resource.Bytes, error) {
		size, err := a.fetch(t, &api.FetchRequest{Hash: hash}, dir, 0)
		if err != nil {
			return 0, err
		}
		indexSize, err := indexItems(dir)
		return size + indexSize, err
	})
	if err != nil {
		return nil, err
	}
	line, err := readItem(dir, int64(t.id.GetIndex()))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(line, &item); err != nil {
		return nil, badJob(fmt.Sprintf("line %d of the items is not a JSON object of strings", t.id.GetIndex()+1))
	}
	for name, value := range item {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return nil, badJob(fmt.Sprintf("%.60q or its value cannot be a variable, which holds no NUL byte and has no = in its name", name))
		}
	}
	summary, given := item[itemVariable]
	if !given {
		summary = strings.TrimSpace(string(line))
	}
	t.item = clip(summary, maxItem)
	return item, nil
}

// indexItems writes where each line begins, and where the last ends. On disk, a million lines cost the agent no memory.
func indexItems(dir string) (resource.Bytes, error) {
	path := filepath.Join(dir, "items")
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return 0, badJob("what was uploaded has no list of items; submit the job again")
	}
	items, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer items.Close()
	index, offset := make([]byte, offsetSize), uint64(0)
	for lines := bufio.NewReaderSize(items, 64<<10); !errors.Is(err, io.EOF); {
		var part []byte
		part, err = lines.ReadSlice('\n')
		offset += uint64(len(part))
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil && !errors.Is(err, io.EOF):
			return 0, err
		case len(index) > offsetSize*maxItems:
			return 0, badJob(fmt.Sprintf("the list has over %d lines; split it", maxItems))
		case offset > binary.LittleEndian.Uint64(index[len(index)-offsetSize:]):
			index = binary.LittleEndian.AppendUint64(index, offset)
		}
	}
	// The index lies beside the upload, in which a user could have put a link of any name.
	return resource.Bytes(len(index)), os.WriteFile(dir+".index", index, 0o600)
}

// maxItems bounds the memory that making an index takes.
const maxItems = 16 << 20

func readItem(dir string, n int64) ([]byte, error) {
	bounds, err := readAt(dir+".index", n*offsetSize, 2*offsetSize)
	if errors.Is(err, io.EOF) {
		return nil, badJob(fmt.Sprintf("the items have no line %d; give one for each task", n+1))
	} else if err != nil {
		return nil, err
	}
	start, end := int64(binary.LittleEndian.Uint64(bounds)), int64(binary.LittleEndian.Uint64(bounds[offsetSize:]))
	if end < start || end-start > maxItemLine {
		return nil, badJob(fmt.Sprintf("line %d of the items is longer than %s; pass a file's name instead", n+1, resource.Bytes(maxItemLine)))
	}
	return readAt(filepath.Join(dir, "items"), start, end-start)
}

func readAt(path string, offset, length int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, length)
	_, err = file.ReadAt(data, offset)
	return data, err
}

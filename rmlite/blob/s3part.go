package blob

import (
	"bytes"
	"crypto/md5" //nolint:gosec // see part.md5
	"encoding/base64"
	"io"
	"os"
)

// partInMemory is the most of a part that is held in memory. Every node may be storing an output at once, so a
// larger one waits in a temporary file.
const partInMemory = 256 << 10

// part holds the body of one request, since S3 wants its length first and a retry wants it again.
type part struct {
	body *io.SectionReader
	// md5 is the checksum by which S3 refuses a body that changed on the way.
	md5  string
	file *os.File
}

// fill replaces the body with the next bytes of r, which are fewer than most only at its end.
func (p *part) fill(r io.Reader, most int64) error {
	sum := md5.New() //nolint:gosec // S3 prescribes it
	r = io.TeeReader(io.LimitReader(r, most), sum)
	head, err := io.ReadAll(io.LimitReader(r, partInMemory))
	p.body = io.NewSectionReader(bytes.NewReader(head), 0, int64(len(head)))
	if err == nil && len(head) == partInMemory {
		err = p.spill(io.MultiReader(p.body, r))
	}
	p.md5 = base64.StdEncoding.EncodeToString(sum.Sum(nil))
	return err
}

func (p *part) spill(r io.Reader) (err error) {
	if p.file == nil {
		if p.file, err = os.CreateTemp("", "rung-part-"); err != nil {
			return err
		}
		if err := os.Remove(p.file.Name()); err != nil {
			return err
		}
	}
	size, err := io.Copy(io.NewOffsetWriter(p.file, 0), r)
	p.body = io.NewSectionReader(p.file, 0, size)
	return err
}

func (p *part) close() {
	if p.file != nil {
		_ = p.file.Close() // It has no name, so nothing is lost.
	}
}

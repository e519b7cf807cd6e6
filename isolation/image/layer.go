package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/rung/rung/internal/resource"
)

const (
	block       = 4096 // what a directory or the tail of a file takes on disk
	longestPath = 4095
	// namesPerEntry is the bytes of names that count as one more entry, since entries are merged in memory.
	namesPerEntry = 256
)

// entry is a member of a layer. A regular file's data is in the layer's directory, named for the entry's number.
type entry struct {
	Kind   byte // as in tar
	Path   string
	Target string
}

// budget counts one image against the limits, and against the disk.
type budget struct {
	config         Config
	claim          Claim
	bytes, entries atomic.Int64
}

func (b *budget) add(size resource.Bytes, entries int) {
	b.bytes.Add(int64(min(size, b.config.MaxSize+1)))
	b.entries.Add(int64(entries))
}

func (b *budget) check() error {
	if resource.Bytes(b.bytes.Load()) > b.config.MaxSize {
		return tooLarge(b.config)
	}
	if b.entries.Load() > int64(b.config.MaxEntries) {
		return tooMany(b.config.MaxEntries)
	}
	return nil
}

func tooLarge(config Config) error {
	return fmt.Errorf("the image unpacks to more than %s; make it smaller, or ask the admin to raise max_size", config.MaxSize)
}

func tooMany(limit int) error {
	return fmt.Errorf("the image has more than %d files; make it smaller, or ask the admin to raise max_entries", limit)
}

// layerDir is where a layer is unpacked, and for whom.
type layerDir struct {
	path  string
	owner Owner
}

// unpackLayer writes a layer's files and entries into dir, and checks its digest.
func unpackLayer(ctx context.Context, from blob, diffID v1.Hash, dir layerDir, left *budget) (record, error) {
	raw, err := from(ctx)
	if err != nil {
		return record{}, err
	}
	defer raw.Close()
	packed := &bounded{ctx: ctx, from: raw, config: left.config}
	plain, err := decompress(packed)
	if err != nil {
		return record{}, fmt.Errorf("it is damaged: %w", err)
	}
	defer plain.Close()
	hash := sha256.New()
	stream := io.TeeReader(&bounded{ctx: ctx, from: plain, config: left.config}, hash)
	r, err := unpackEntries(ctx, tar.NewReader(stream), dir, left)
	if err != nil {
		return record{}, err
	}
	// Both digests cover the padding after the last entry. The source checks its own at the end of the stream.
	if _, err := io.Copy(io.Discard, io.MultiReader(stream, packed)); err != nil {
		return record{}, err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != diffID.Hex {
		return record{}, wrongDigest(got, diffID)
	}
	return r, nil
}

func wrongDigest(got string, want v1.Hash) error {
	return fmt.Errorf("its digest is sha256:%s and should be %s; the image is damaged, so push or save it again", got, want)
}

func unpackEntries(ctx context.Context, archive *tar.Reader, dir layerDir, left *budget) (record, error) {
	var entries []entry
	r := record{Size: block}
	buffer := make([]byte, 128<<10)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return r, save(filepath.Join(dir.path, entriesName), entries)
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return r, fmt.Errorf("reading it: %w", err)
		}
		e, err := readEntry(header)
		if err != nil {
			return r, err
		}
		size, count := resource.Bytes(0), 1+(len(e.Path)+len(e.Target))/namesPerEntry
		if e.Kind == tar.TypeReg {
			size = (min(resource.Bytes(header.Size), left.config.MaxSize+1) + block - 1) / block * block
		}
		r.Size, r.Entries = r.Size+size, r.Entries+count
		left.add(size, count)
		if err := left.check(); err != nil {
			return r, err
		}
		if e.Kind == tar.TypeReg {
			data, err := left.claim.Admit(ctx, archive, header.Size)
			if err != nil {
				return r, err
			}
			if err := writeFile(dataPath(dir.path, len(entries)), dir.owner, header, data, buffer); err != nil {
				return r, err
			}
		}
		entries = append(entries, e)
	}
}

func dataPath(dir string, number int) string { return filepath.Join(dir, strconv.Itoa(number)) }

func readEntry(header *tar.Header) (e entry, err error) {
	e = entry{Kind: header.Typeflag}
	if len(header.Name) > longestPath || len(header.Linkname) > longestPath {
		return e, fmt.Errorf("the path %.80q... is longer than %d bytes", header.Name, longestPath)
	}
	switch header.Typeflag {
	case tar.TypeGNUSparse, tar.TypeCont:
		e.Kind = tar.TypeReg
	case tar.TypeSymlink:
		e.Target = header.Linkname
		if e.Target == "" {
			return e, fmt.Errorf("the link %.200q has no target", header.Name)
		}
	case tar.TypeLink:
		if e.Target, err = insideRoot(header.Linkname); err != nil {
			return e, err
		}
	}
	e.Path, err = insideRoot(header.Name)
	return e, err
}

func insideRoot(name string) (string, error) {
	clean := path.Clean(strings.TrimLeft(name, "/"))
	if !filepath.IsLocal(clean) {
		return "", fmt.Errorf("the path %.200q leaves the image's root; build the image again without it", name)
	}
	return clean, nil
}

// writeFile makes a file that the owner can read and write, whoever owned it in the image. It keeps
// the time, by which Python and make tell whether what they compiled is current.
func writeFile(path string, owner Owner, header *tar.Header, data io.Reader, buffer []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return onNode(err)
	}
	defer file.Close()
	if _, err := io.CopyBuffer(diskWriter{file}, data, buffer); err != nil {
		return fmt.Errorf("unpacking %.200q: %w", header.Name, err)
	}
	mode := os.FileMode(0o644)
	if header.Mode&0o111 != 0 {
		mode = 0o755
	}
	return onNode(errors.Join(file.Chmod(mode), file.Chown(owner.UID, owner.GID), file.Close(), os.Chtimes(path, time.Time{}, header.ModTime)))
}

// diskWriter tells a full disk from a damaged archive.
type diskWriter struct{ file *os.File }

func (w diskWriter) Write(data []byte) (int, error) {
	n, err := w.file.Write(data)
	return n, onNode(err)
}

var gzipMagic, zstdMagic = []byte{0x1f, 0x8b}, []byte{0x28, 0xb5, 0x2f, 0xfd}

// decompress goes by the first bytes, because `docker save` records no media types.
func decompress(packed io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(packed, 128<<10)
	start, err := buffered.Peek(len(zstdMagic))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(start, gzipMagic):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(start, zstdMagic):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

// bounded ends a stream that is cancelled, or is longer than any layer within the limits can be.
type bounded struct {
	ctx    context.Context
	from   io.Reader
	config Config
	read   resource.Bytes
	err    error
}

func (b *bounded) Read(data []byte) (n int, err error) {
	const headerSize = 2048
	switch {
	case b.err != nil:
	case b.ctx.Err() != nil:
		b.err = context.Cause(b.ctx)
	case b.read-headerSize*resource.Bytes(b.config.MaxEntries) > b.config.MaxSize:
		b.err = tooLarge(b.config)
	default:
		n, b.err = b.from.Read(data)
		b.read += resource.Bytes(n)
	}
	return n, b.err
}

package client

import (
	"context"
	"errors"
	"io"
	"os"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/backupfile"
	"github.com/rung/rung/internal/fsync"
	"github.com/rung/rung/internal/wholefile"
)

// SaveBackup writes a backup of the cluster to a file that only its owner can read.
// A file of that name is replaced only by a backup that is whole, checked and durable.
func (c *Client) SaveBackup(ctx context.Context, path string) (summary backupfile.Summary, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return summary, &os.PathError{Op: "cannot replace", Path: path, Err: errors.New("it is not a regular file; give a file's name")}
	}
	err = wholefile.Replace(path, func(file *os.File) error {
		return c.retry(ctx, longPatience, func(func()) (err error) {
			summary, err = c.receiveBackup(ctx, file)
			return err
		})
	})
	return summary, err
}

// receiveBackup starts the file afresh, since another leader has another moment to send.
func (c *Client) receiveBackup(ctx context.Context, file *os.File) (summary backupfile.Summary, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := file.Truncate(0); err != nil {
		return summary, err
	}
	stream, err := c.Backup(ctx, &emptypb.Empty{})
	if err != nil {
		return summary, err
	}
	return backupfile.Read(io.TeeReader(api.NewChunkReader(nil, api.Borrowing[api.Chunk](stream)), &fsync.Ahead{File: file}), nil)
}

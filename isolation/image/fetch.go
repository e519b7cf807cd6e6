package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/rung/rung/internal/imageref"
)

const (
	mostLayers      = 256
	layersAtOnce    = 3
	largestDocument = 4 << 20 // a manifest, an index or a configuration
)

var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// source is a registry or a local file.
type source interface {
	key() requestKey
	// lookUp returns a key for the content that the reference now names, if that is cheap to learn.
	lookUp(ctx context.Context, config Config) (requestKey, bool)
	// open reads the image's description. It may keep files in scratch.
	open(ctx context.Context, config Config, scratch workspace) (*contents, error)
}

// A workspace is a scratch directory, and the claim under which files are written there.
type workspace struct {
	dir   string
	claim Claim
}

// contents is an image that has not been unpacked.
type contents struct {
	key    requestKey // for the content, if it has one
	owner  Owner
	digest string
	config []byte
	layers []layerSource
	close  func()
}

type blob func(context.Context) (io.ReadCloser, error)

// layerSource is where a layer comes from. That of a local image has only read.
type layerSource struct {
	read blob
	// origin names a registry and a blob in it.
	origin string
	// offered reports whether the registry would let this request read the blob.
	offered func(context.Context) bool
}

func newSource(ctx context.Context, request Request, config Config) (source, error) {
	if local, ok := imageref.ParseLocal(request.Ref); ok {
		return newLocal(ctx, request, local.Path, local.Tag)
	}
	return newRegistry(request, config)
}

// fetch brings an image onto the disk, and holds it.
func (s *Store) fetch(ctx context.Context, config Config, from source, claim Claim) (*Image, error) {
	if key, ok := from.lookUp(ctx, config); ok {
		if image := s.lendKnown(key); image != nil {
			return image, nil
		}
	}
	scratch, err := s.scratch()
	if err != nil {
		return nil, err
	}
	defer remove(scratch)
	c, err := from.open(ctx, config, workspace{scratch, claim})
	if err != nil {
		return nil, err
	}
	defer c.close()
	file, err := parseConfig(c)
	if err != nil {
		return nil, err
	}
	layers, err := s.fetchLayers(ctx, &budget{config: config, claim: claim}, c, file.RootFS.DiffIDs)
	defer s.drop(layers...)
	if err != nil {
		return nil, err
	}
	id := fmt.Sprintf("%s%x", imagePrefix, sha256.Sum256([]byte(strings.Join(layers, " ")+"\n"+file.Config.WorkingDir)))
	if err := s.assemble(ctx, config, id, layers, file.Config.WorkingDir, c.owner); err != nil {
		return nil, err
	}
	defer s.drop(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	image := s.lend(resolved{
		id: id, digest: c.digest, env: file.Config.Env, workDir: file.Config.WorkingDir,
		command: slices.Concat(entrypoint(file.Config), file.Config.Cmd),
	})
	if c.key != (requestKey{}) {
		s.remember(c.key, image)
	}
	return image, nil
}

// entrypoint drops the one empty word with which a Dockerfile undoes its base image's.
func entrypoint(config v1.Config) []string {
	if slices.Equal(config.Entrypoint, []string{""}) {
		return nil
	}
	return config.Entrypoint
}

func parseConfig(c *contents) (*v1.ConfigFile, error) {
	file, err := v1.ParseConfigFile(bytes.NewReader(c.config))
	switch {
	case err != nil:
		return nil, fmt.Errorf("its configuration is damaged: %w", err)
	case file.OS != "" && file.OS != platform.OS || file.Architecture != "" && file.Architecture != platform.Architecture:
		return nil, fmt.Errorf("it is built for %.40q and this node is %s; build it with --platform %[2]s", file.OS+"/"+file.Architecture, platform)
	case len(c.layers) == 0 || len(c.layers) > mostLayers:
		return nil, fmt.Errorf("it has %d layers, and must have from 1 to %d", len(c.layers), mostLayers)
	case len(file.RootFS.DiffIDs) != len(c.layers):
		return nil, fmt.Errorf("it has %d layers but its configuration lists %d; is it a container image?", len(c.layers), len(file.RootFS.DiffIDs))
	case slices.ContainsFunc(file.RootFS.DiffIDs, func(id v1.Hash) bool { return id.Algorithm != "sha256" }):
		return nil, errors.New("its configuration gives a layer a digest that is not SHA-256")
	}
	return file, nil
}

// fetchLayers returns the names of the layers that it holds, even with an error.
func (s *Store) fetchLayers(ctx context.Context, left *budget, c *contents, diffIDs []v1.Hash) ([]string, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(layersAtOnce)
	names := make([]string, len(diffIDs))
	for i, diffID := range diffIDs {
		group.Go(func() error {
			if err := s.fetchLayer(ctx, c.layers[i], diffID, c.owner, left); err != nil {
				return fmt.Errorf("layer %d of %d: %w", i+1, len(diffIDs), err)
			}
			names[i] = layerName(diffID, c.owner)
			return left.check()
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), err
}

// layerName holds the owner, since files that were unpacked for another account would be read-only to this one.
func layerName(diffID v1.Hash, owner Owner) string {
	return fmt.Sprintf("%s%d-%d-%s", layerPrefix, owner.UID, owner.GID, diffID.Hex)
}

// fetchLayer holds the layer if it returns nil. Anyone can write a manifest that names a layer. So one on disk is used
// unread only if it came from this blob of this registry, and the registry offers that blob to this request too.
func (s *Store) fetchLayer(ctx context.Context, from layerSource, diffID v1.Hash, owner Owner, left *budget) error {
	name := layerName(diffID, owner)
	if from.origin != "" { // The turn is the registry's own, so that a slow one holds up no other.
		endTurn, err := s.takeTurn(ctx, from.origin)
		if err != nil {
			return err
		}
		defer endTurn()
	}
	s.inspect(name, true)
	if known, held := s.holdFrom(name, from.origin); held {
		if from.offered(ctx) {
			left.add(known.Size, known.Entries)
			return nil
		}
		s.drop(name)
	}
	scratch, err := s.scratch()
	if err != nil {
		return err
	}
	defer remove(scratch)
	r, err := unpackLayer(ctx, from.read, diffID, layerDir{scratch, owner}, left)
	if err != nil {
		return err
	}
	if err := s.publish(scratch, name, r); err != nil || from.origin == "" {
		return err
	}
	s.mu.Lock()
	layer := s.objects[name]
	known := slices.Contains(layer.Origins, from.origin)
	if !known {
		layer.Origins = append(layer.Origins, from.origin)
	}
	r = layer.record
	s.mu.Unlock()
	if !known {
		// If this fails, the layer is only downloaded again after a restart.
		_ = s.updateRecord(name, r)
	}
	return nil
}

// holdFrom holds a layer if it is on disk and has come from this origin.
func (s *Store) holdFrom(name, origin string) (record, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	layer := s.objects[name]
	if !s.usable(name) || !slices.Contains(layer.Origins, origin) {
		return record{}, false
	}
	return layer.record, s.hold(name)
}

// assemble holds the image if it returns nil.
func (s *Store) assemble(ctx context.Context, config Config, id string, layers []string, workDir string, owner Owner) error {
	endTurn, err := s.takeTurn(ctx, id)
	if err != nil {
		return err
	}
	defer endTurn()
	s.inspect(id, false)
	s.mu.Lock()
	held := s.usable(id) && s.hold(id)
	s.mu.Unlock()
	if held {
		return nil
	}
	merged := newTree(config.MaxEntries)
	for i, layer := range layers {
		if err := merged.apply(ctx, s.path(layer)); err != nil {
			return fmt.Errorf("layer %d of %d: %w", i+1, len(layers), err)
		}
	}
	// Builders need not put WORKDIR in a layer. One that cannot be made stops only a command that would start there.
	_, _ = merged.directory(workDir)
	scratch, err := s.scratch()
	if err != nil {
		return err
	}
	defer remove(scratch)
	size, err := merged.root.write(ctx, filepath.Join(scratch, rootfsName), owner)
	if err != nil {
		return err
	}
	return s.publish(scratch, id, record{Size: size, Layers: layers})
}

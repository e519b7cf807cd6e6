package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/imageref"
	"github.com/rung/rung/internal/paths"
)

// stagesInImages returns the stages that have an image, by their keys in a job file.
func (s *Submission) stagesInImages() map[string]*api.StageSpec {
	stages := map[string]*api.StageSpec{"setup": s.Spec.GetSetup(), "cleanup": s.Spec.GetCleanup()}
	for i, stage := range s.Spec.GetStages() {
		stages[fmt.Sprint("stages.", i)] = stage
	}
	maps.DeleteFunc(stages, func(_ string, stage *api.StageSpec) bool { return stage.GetImage() == "" })
	return stages
}

// AddRegistryLogins sends with the job what `docker login` saved on this machine for the registries of its images.
// Only the nodes that pull the images are given it.
func (s *Submission) AddRegistryLogins() error {
	var lacking []string
	for _, stage := range s.stagesInImages() {
		if _, local := imageref.ParseLocal(stage.Image); local {
			continue
		}
		ref, err := imageref.ParseRemote(stage.Image)
		if err != nil {
			return fmt.Errorf("the image %.300q: %w", stage.Image, err)
		}
		registry := ref.Context().Registry
		if slices.ContainsFunc(s.Spec.RegistryLogins, func(l *api.RegistryLogin) bool { return l.Registry == registry.Name() }) {
			continue
		}
		login, err := savedLogin(registry)
		switch {
		case err != nil:
			return fmt.Errorf("cannot read your login for %s: %w", registry.Name(), err)
		case *login == authn.AuthConfig{}:
			lacking = append(lacking, registry.Name())
		default:
			s.Spec.RegistryLogins = append(s.Spec.RegistryLogins, &api.RegistryLogin{
				Registry: registry.Name(), Username: login.Username, Password: login.Password,
				IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
			})
		}
	}
	// A job may well have public images beside its private one.
	if len(s.Spec.RegistryLogins) == 0 && len(lacking) > 0 {
		return fmt.Errorf("you have no login for %s to send; run `docker login %[1]s` first", slices.Min(lacking))
	}
	return nil
}

func savedLogin(registry authn.Resource) (*authn.AuthConfig, error) {
	found, err := authn.DefaultKeychain.Resolve(registry)
	if err != nil {
		return nil, err
	}
	return found.Authorization()
}

// addImagesBeside sends the archives and layouts that stages name by a relative path, unless the job's files have them.
func (s *Submission) addImagesBeside() error {
	own := slices.Clone(s.Spec.GetFiles())
	return s.addImages(func(image imageref.Local) (bool, error) {
		sent := slices.ContainsFunc(own, func(file *api.File) bool { return file.GetName() == image.JobFile() })
		return !filepath.IsAbs(image.Path) && !sent, nil
	})
}

// addImagesOffTheNodes sends the archives and layouts that stages name by an absolute path, if they are on this machine
// and no node would read them in place.
func (c *Client) addImagesOffTheNodes(ctx context.Context, s *Submission) error {
	return s.addImages(func(image imageref.Local) (bool, error) {
		if _, absent := os.Stat(image.Path); absent != nil || !filepath.IsAbs(image.Path) {
			return false, nil
		}
		covers := func(mount string) bool { return paths.Within(image.Path, mount) }
		for node, err := range c.Nodes(ctx) {
			if err != nil || slices.ContainsFunc(node.Mounts, covers) {
				return false, err
			}
		}
		return true, nil
	})
}

// addImages sends the local images that wanted picks, and has their stages name what was sent.
func (s *Submission) addImages(wanted func(imageref.Local) (bool, error)) error {
	stages, names := s.stagesInImages(), map[string]string{}
	for _, at := range slices.Sorted(maps.Keys(stages)) {
		image, local := imageref.ParseLocal(stages[at].Image)
		if !local {
			continue
		}
		send, err := wanted(image)
		if err != nil {
			return err
		}
		if !send {
			continue
		}
		if names[image.Path] == "" {
			if names[image.Path], err = s.addImage(within(s.dir, image.Path)); err != nil {
				return s.source.Cite(at+".image", fmt.Errorf("cannot send the image %.300q: %w", stages[at].Image, err))
			}
		}
		image.Path = names[image.Path]
		stages[at].Image = image.String()
	}
	return nil
}

// addImage returns the name that it has given the image among the job's files.
func (s *Submission) addImage(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("no such file or folder: %q; check the path", path)
	}
	base := strings.ReplaceAll(filepath.Base(absolute), ":", "-") // A colon would begin the reference's tag.
	source := bundle.Source{Path: path, Name: base}
	for n := 2; slices.ContainsFunc(s.Spec.Files, func(file *api.File) bool { return file.GetName() == source.Name }); n++ {
		source.Name = fmt.Sprint(n, "-", base)
	}
	shipment := &bundle.Shipment{}
	if err := shipment.Add(source); err != nil {
		return "", err
	}
	if err := s.addSources(shipment, []bundle.Source{source}); err != nil {
		return "", err
	}
	s.Spec.Files[len(s.Spec.Files)-1].Image = true
	return source.Name, nil
}

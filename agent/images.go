package agent

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/isolation"
	"github.com/rung/rung/isolation/image"
)

// imageLinger outlasts a sandbox that waits for its job's next attempt, and so still has the image mounted.
const imageLinger = 5 * time.Second

// addImage comes after addFiles, since the image may be one of them.
func (a *Agent) addImage(t *attempt, spec *isolation.Spec) (err error) {
	request := image.Request{Ref: t.stage().GetImage(), Job: spec.Job, User: t.note.User}
	if request.Ref == "" {
		return nil
	}
	pull := a.pull
	if path, local := image.LocalPath(request.Ref); local {
		if request.Open, err = a.imageOpener(t.note.User, filepath.Clean(path), spec.Files); err != nil {
			return fmt.Errorf("cannot read the image %s: %w", request.Ref, err)
		}
	} else if !strings.Contains(request.Ref, "@") {
		pull = a.pullTag
	}
	pulled, err := pull(t, request)
	if err != nil {
		return err
	}
	// A job that brings files or a workdir means to start there. A builder writes / where the image names no place.
	if len(spec.Files) == 0 && spec.Dir == "" && filepath.IsAbs(pulled.WorkDir) && pulled.WorkDir != "/" {
		spec.Dir = pulled.WorkDir
	}
	spec.Image = &isolation.Image{Root: pulled.Rootfs, Env: pulled.Env}
	return nil
}

func (a *Agent) pull(t *attempt, request image.Request) (*image.Image, error) {
	pulled, err := a.images.Acquire(t.ctx, request)
	if image.IsNodeFault(err) {
		return nil, err
	} else if err != nil {
		return nil, badJob(err.Error())
	}
	t.holdImage(pulled)
	return pulled, nil
}

// pullTag returns the image that the tag named when the job first used it, on whichever node. It asks the RM before
// the registry, since the tag may be gone by now, or name something that cannot run.
func (a *Agent) pullTag(t *attempt, request image.Request) (*image.Image, error) {
	digest, err := a.agreeOnImage(t, request, "")
	if err != nil {
		return nil, err
	}
	if digest == "" {
		pulled, err := a.pull(t, request)
		if err != nil {
			return nil, err
		}
		if digest, err = a.agreeOnImage(t, request, pulled.Digest); err != nil || digest == pulled.Digest {
			return pulled, err
		}
	}
	request.Ref += "@" + digest
	return a.pull(t, request)
}

// agreeOnImage returns the job's digest for a tag, which is the offer if it had none.
func (a *Agent) agreeOnImage(t *attempt, request image.Request, offer string) (string, error) {
	key := jobTag{request.Job, request.Ref}
	if digest := a.digests.get(key); digest != "" {
		return digest, nil
	}
	var agreed *api.ImageDigest
	if err := a.rms.persist(t.ctx, func(ctx context.Context, rm api.NodesClient) (err error) {
		agreed, err = rm.AgreeOnImage(ctx, &api.ImageDigest{Attempt: t.id, Digest: offer})
		return err
	}); err != nil {
		return "", refusal(err, api.Cause_CAUSE_NOT_STARTED)
	}
	if agreed.Digest != "" {
		a.digests.put(key, agreed.Digest)
	}
	return agreed.Digest, nil
}

func (t *attempt) holdImage(held *image.Image) {
	t.image = held.ID
	t.releases = append(t.releases, func() { time.AfterFunc(imageLinger, held.Release) })
}

// imageOpener lets root read, for a user, only what that user's task could: one of the job's files, or an allowed mount.
func (a *Agent) imageOpener(user, path string, files []isolation.File) (image.Opener, error) {
	if !filepath.IsAbs(path) {
		name, _, _ := strings.Cut(path, "/")
		at := slices.IndexFunc(files, func(file isolation.File) bool { return file.Name == name })
		if at < 0 {
			return nil, badJob(fmt.Sprintf("the job has no file %q; ship it with --file, or give a path on an allowed mount", name))
		}
		return image.Beneath(filepath.Dir(files[at].Source), nil), nil
	}
	mount, err := a.settings.Load().allowed.permitOne(user, path, false)
	if err != nil {
		return nil, err
	}
	account := a.host.Account()
	as := &syscall.Credential{Uid: account.UID, Gid: account.GID}
	if mount.Group != 0 {
		as.Groups = []uint32{mount.Group}
	}
	return image.Beneath(mount.Allowed, as), nil
}

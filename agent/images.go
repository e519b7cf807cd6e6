package agent

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/imageref"
	"github.com/rung/rung/isolation"
	"github.com/rung/rung/isolation/image"
)

// imageLinger outlasts a sandbox that waits for its job's next attempt, and so still has the image mounted.
const imageLinger = 5 * time.Second

// addImage comes after the files, which decide where the command starts.
func (a *Agent) addImage(t *attempt, spec *isolation.Spec) (err error) {
	request := image.Request{Ref: t.stage().GetImage(), Job: spec.Job, User: t.note.User, Logins: loginsOf(t.assignment)}
	if request.Ref == "" {
		return nil
	}
	if p := t.person; p != nil {
		request.Owner = image.Owner{UID: int(p.UID), GID: int(p.GID)}
	}
	pull := a.pull
	if local, ok := imageref.ParseLocal(request.Ref); ok {
		if request.Open, err = a.imageOpener(t, local); err != nil {
			return fmt.Errorf("cannot read the image %s: %w", request.Ref, err)
		}
	} else if !strings.Contains(request.Ref, "@") {
		pull = a.pullTag
	}
	pulled, err := pull(t, request)
	if err != nil {
		return err
	}
	workDir := path.Join("/", pulled.WorkDir)
	spec.Image = &isolation.Image{Root: pulled.Rootfs}
	// The admin's PATH names the host's directories.
	spec.Env = append([]string{"PATH=" + isolation.DefaultPath}, pulled.Env...)
	switch {
	case len(spec.Argv) == 0 && len(pulled.Command) == 0:
		return badJob(fmt.Sprintf("the image %.300q has no ENTRYPOINT or CMD; give a command", request.Ref))
	case len(spec.Argv) == 0:
		spec.Argv, spec.Dir = pulled.Command, cmp.Or(spec.Dir, workDir)
	case len(spec.Files) == 0 && workDir != "/":
		// A job that brings files means to start among them. A builder writes / where the image names no place.
		spec.Dir = cmp.Or(spec.Dir, workDir)
	}
	return nil
}

func loginsOf(assignment *api.Assignment) map[string]image.Login {
	logins := map[string]image.Login{}
	for _, l := range assignment.GetRegistryLogins() {
		logins[l.GetRegistry()] = image.Login{
			Username: l.GetUsername(), Password: l.GetPassword(), IdentityToken: l.GetIdentityToken(), RegistryToken: l.GetRegistryToken(),
		}
	}
	return logins
}

func (a *Agent) pull(t *attempt, request image.Request) (*image.Image, error) {
	claim := a.claimer(t, a.disks.home)
	request.Claim = func() image.Claim { return claim() }
	pulled, err := a.images.Acquire(t.ctx, request)
	if short := a.shortage(t, err); short != nil {
		return nil, fmt.Errorf("cannot unpack the image %.300q: %w", request.Ref, short)
	}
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
func (a *Agent) imageOpener(t *attempt, local imageref.Local) (image.Opener, error) {
	if name := local.JobFile(); name != "" {
		files := t.assignment.GetFiles()
		at := slices.IndexFunc(files, func(file *api.File) bool { return file.GetName() == name })
		if at < 0 {
			return nil, badJob(fmt.Sprintf("the job has no file %q; ship it with --file, or give a path on an allowed mount", name))
		}
		source, err := a.file(t, files[at])
		return image.Beneath(filepath.Dir(source), nil), err
	}
	allowed := a.settings.Load().allowed
	mount, err := allowed.permitOne(t.user(), local.Path, false)
	if err != nil {
		return nil, err
	}
	reader, err := a.personFor(allowed, t.user(), append([]isolation.Mount{mount}, t.mounts...))
	if err != nil {
		return nil, err
	}
	as := a.credential(reader)
	if mount.Group != 0 {
		as.Groups = append(as.Groups, mount.Group)
	}
	return a.keptFrom(append(allowed.rules(t.user()), t.loginRules(reader)...), image.Beneath(mount.Allowed, as)), nil
}

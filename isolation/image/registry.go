package image

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/rung/rung/internal/imageref"
)

// registry is an image in a registry. Its answers are shared only between requests that have the same rights.
type registry struct {
	ref    name.Reference
	job    string
	rights rights
}

func newRegistry(request Request, config Config) (source, error) {
	ref, err := imageref.ParseRemote(request.Ref)
	if err != nil {
		return nil, err
	}
	r := registry{ref: ref, rights: rightsOf(request, ref.Context(), config.Credentials)}
	if _, fixed := ref.(name.Digest); !fixed {
		r.job = request.Job
	}
	return r, nil
}

func (r registry) key() requestKey {
	return requestKey{ref: r.ref.Name(), job: r.job, reader: r.rights.fingerprint()}
}

// keyOf is the key of a request for a digest, in the same repository and with the same rights.
func (r registry) keyOf(digest v1.Hash) requestKey {
	return registry{ref: r.ref.Context().Digest(digest.String()), rights: r.rights}.key()
}

// lookUp uses HEAD, which registries do not count as a pull. If it fails, open finds the reason.
func (r registry) lookUp(ctx context.Context, config Config) (requestKey, bool) {
	if _, fixed := r.ref.(name.Digest); fixed {
		return requestKey{}, false
	}
	ref, options, err := r.reach(ctx, config)
	if err != nil {
		return requestKey{}, false
	}
	descriptor, err := remote.Head(ref, append(options, remote.WithRetryBackoff(remote.Backoff{Steps: 1}))...)
	if err != nil {
		return requestKey{}, false
	}
	return r.keyOf(descriptor.Digest), true
}

func (r registry) reach(ctx context.Context, config Config) (name.Reference, []remote.Option, error) {
	ref, host := r.ref, r.ref.Context().RegistryStr()
	if slices.Contains(config.PlainHTTP, host) {
		if plain, err := name.ParseReference(ref.String(), name.Insecure); err == nil {
			ref = plain
		}
	}
	next, err := transportFor(filepath.Join(config.CertsDir, host), r.rights.granted)
	if err != nil {
		return nil, nil, onNode(err)
	}
	login, err := r.rights.authenticator(ctx, ref.Context())
	return ref, []remote.Option{
		remote.WithContext(ctx), remote.WithPlatform(platform), remote.WithAuth(login),
		remote.WithTransport(watchful{config, next}), remote.WithUserAgent("rung"),
	}, err
}

func (r registry) open(ctx context.Context, config Config, _ workspace) (*contents, error) {
	c, err := r.read(ctx, config)
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		file := filepath.Join(config.CertsDir, r.ref.Context().RegistryStr(), "ca.crt")
		return nil, onNode(fmt.Errorf("the node does not know who signed the registry's certificate; ask the admin to put that authority in %s", file))
	}
	return c, r.explain(err)
}

func (r registry) read(ctx context.Context, config Config) (*contents, error) {
	ref, options, err := r.reach(ctx, config)
	if err != nil {
		return nil, err
	}
	descriptor, err := remote.Get(ref, options...)
	if err != nil {
		return nil, err
	}
	image, err := descriptor.Image()
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	if manifest.Config.Size <= 0 || manifest.Config.Size > largestDocument {
		return nil, fmt.Errorf("its configuration is %d bytes long, and the limit is %d", manifest.Config.Size, largestDocument)
	}
	c := &contents{key: r.keyOf(descriptor.Digest), digest: descriptor.Digest.String(), close: func() {}}
	for _, layer := range manifest.Layers {
		c.layers = append(c.layers, r.layer(ref.Context().Digest(layer.Digest.String()), options))
	}
	c.config, err = image.RawConfigFile()
	return c, err
}

func (r registry) layer(ref name.Digest, options []remote.Option) layerSource {
	find := func(ctx context.Context) (v1.Layer, error) {
		return remote.Layer(ref, append(slices.Clip(options), remote.WithContext(ctx))...)
	}
	return layerSource{
		origin: ref.RegistryStr() + "@" + ref.DigestStr(),
		offered: func(ctx context.Context) bool {
			layer, err := find(ctx)
			if err == nil {
				_, err = layer.Size() // a HEAD request
			}
			return err == nil
		},
		read: func(ctx context.Context) (io.ReadCloser, error) {
			layer, err := find(ctx)
			if err != nil {
				return nil, r.explain(err)
			}
			data, err := layer.Compressed()
			return data, r.explain(err)
		},
	}
}

// explain adds the way out to a registry's error, and says whose fault it is.
func (r registry) explain(err error) error {
	host := r.ref.Context().RegistryStr()
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return fmt.Errorf("there is no host %s; check the registry's name", dns.Name)
	}
	refusal, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return err // watchful has marked the network's errors.
	}
	switch status := refusal.StatusCode; {
	case status == http.StatusNotFound:
		return fmt.Errorf("%s does not have it; check the name and the tag (%.300q)", host, err.Error())
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%s refused it; check the name; %s (%.300q)", host, r.rights.advice(host), err.Error())
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return onNode(fmt.Errorf("%s is failing or busy (%.300q)", host, err.Error()))
	}
	return fmt.Errorf("%s refused it (%.300q)", host, err.Error())
}

// watchful is a transport that gives up on a request that makes no progress, and that sends nothing in the
// clear unless it may: the library would fall back to plain HTTP for any private address.
type watchful struct {
	config Config
	next   http.RoundTripper
}

func (w watchful) RoundTrip(request *http.Request) (*http.Response, error) {
	url := request.URL
	loopback := url.Hostname() == "localhost" || net.ParseIP(url.Hostname()).IsLoopback()
	if url.Scheme != "https" && !loopback && !slices.Contains(w.config.PlainHTTP, url.Host) {
		return nil, fmt.Errorf("%s is not listed in plain_http, so it must use TLS", url.Host)
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	body := &watchedBody{ctx: ctx, cancel: cancel, stall: w.config.Stall}
	body.timer = time.AfterFunc(body.stall, func() { cancel(fmt.Errorf("%s sent nothing for %s", url.Host, body.stall)) })
	response, err := w.next.RoundTrip(request.WithContext(ctx))
	if err = body.endWait(err); err != nil {
		cancel(nil)
		return nil, err
	}
	body.ReadCloser, response.Body = response.Body, body
	return response, nil
}

type watchedBody struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	stall  time.Duration
}

func (b *watchedBody) Read(data []byte) (int, error) {
	b.timer.Reset(b.stall)
	n, err := b.ReadCloser.Read(data)
	return n, b.endWait(err)
}

// endWait ends one wait for the network.
func (b *watchedBody) endWait(err error) error {
	b.timer.Stop()
	if err == nil || errors.Is(err, io.EOF) && b.ReadCloser != nil {
		return err
	}
	if b.ctx.Err() != nil {
		err = context.Cause(b.ctx)
	}
	return onNode(err)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

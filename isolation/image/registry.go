package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// registry is an image in a registry. The credentials are the node's, so all users may share its answers.
type registry struct {
	ref name.Reference
	job string
}

func newRegistry(request Request) (source, error) {
	ref, err := name.ParseReference(strings.TrimPrefix(request.Ref, "docker://"))
	if err != nil {
		return nil, errors.New("it is not a reference such as registry.example.com/team/app:1.2, in lower case, " +
			"nor the path of an OCI layout or an archive, which starts with / or ./")
	}
	if _, fixed := ref.(name.Digest); fixed {
		return registry{ref: ref}, nil
	}
	return registry{ref, request.Job}, nil
}

func (r registry) key() requestKey { return requestKey{ref: r.ref.Name(), job: r.job} }

// lookUp uses HEAD, which registries do not count as a pull. If it fails, open finds the reason.
func (r registry) lookUp(ctx context.Context, config Config) (requestKey, bool) {
	if _, fixed := r.ref.(name.Digest); fixed {
		return requestKey{}, false
	}
	ref, options := r.reach(ctx, config)
	descriptor, err := remote.Head(ref, append(options, remote.WithRetryBackoff(remote.Backoff{Steps: 1}))...)
	if err != nil {
		return requestKey{}, false
	}
	return requestKey{ref: ref.Context().Digest(descriptor.Digest.String()).Name()}, true
}

func (r registry) reach(ctx context.Context, config Config) (name.Reference, []remote.Option) {
	ref, host := r.ref, r.ref.Context().RegistryStr()
	if slices.Contains(config.PlainHTTP, host) {
		if plain, err := name.ParseReference(ref.String(), name.Insecure); err == nil {
			ref = plain
		}
	}
	return ref, []remote.Option{
		remote.WithContext(ctx), remote.WithPlatform(platform), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithTransport(watchful{config}), remote.WithUserAgent("rung"),
	}
}

func (r registry) open(ctx context.Context, config Config, _ string) (*contents, error) {
	c, err := r.read(ctx, config)
	return c, r.explain(err)
}

func (r registry) read(ctx context.Context, config Config) (*contents, error) {
	ref, options := r.reach(ctx, config)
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
	repository := ref.Context()
	c := &contents{
		key: requestKey{ref: repository.Digest(descriptor.Digest.String()).Name()}, registry: repository.RegistryStr(),
		digest: descriptor.Digest.String(), close: func() {},
	}
	for _, layer := range manifest.Layers {
		c.layers = append(c.layers, func(ctx context.Context) (io.ReadCloser, error) {
			_, options := r.reach(ctx, config)
			blob, err := remote.Layer(repository.Digest(layer.Digest.String()), options...)
			if err != nil {
				return nil, r.explain(err)
			}
			data, err := blob.Compressed()
			return data, r.explain(err)
		})
	}
	c.config, err = image.RawConfigFile()
	return c, err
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
		return fmt.Errorf("%s refused it; check the name, or ask the admin to run `docker login %[1]s` as root on the nodes (%.300q)", host, err.Error())
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return onNode(fmt.Errorf("%s is failing or busy (%.300q)", host, err.Error()))
	}
	return fmt.Errorf("%s refused it (%.300q)", host, err.Error())
}

// watchful is a transport that gives up on a request that makes no progress, and that sends nothing in the
// clear unless it may: the library would fall back to plain HTTP for any private address.
type watchful struct{ config Config }

func (w watchful) RoundTrip(request *http.Request) (*http.Response, error) {
	url := request.URL
	loopback := url.Hostname() == "localhost" || net.ParseIP(url.Hostname()).IsLoopback()
	if url.Scheme != "https" && !loopback && !slices.Contains(w.config.PlainHTTP, url.Host) {
		return nil, fmt.Errorf("%s is not listed in plain_http, so it must use TLS", url.Host)
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	body := &watchedBody{ctx: ctx, cancel: cancel, stall: w.config.Stall}
	body.timer = time.AfterFunc(body.stall, func() { cancel(fmt.Errorf("%s sent nothing for %s", url.Host, body.stall)) })
	response, err := remote.DefaultTransport.RoundTrip(request.WithContext(ctx))
	if err = body.settle(err); err != nil {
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
	return n, b.settle(err)
}

// settle ends one wait for the network.
func (b *watchedBody) settle(err error) error {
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

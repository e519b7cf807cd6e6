package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/rung/rung/internal/userlist"
	"github.com/rung/rung/internal/yamlfile"
)

// Grant lets users pull with the node's own credentials: root's `docker login`, and the client certificates in CertsDir.
type Grant struct {
	// Repository is a registry, or a path in one, with all that is under it. "*" stands for every registry.
	Repository string `yaml:"repository"`
	// Users may pull from it. "*" stands for everyone.
	Users []string `yaml:"users" people:"users"`
}

func (g Grant) validate() error {
	_, ok := g.prefix()
	return cmp.Or(
		yamlfile.Require(ok, "repository", `must be a registry or a path in one, such as registry.example.com/team or docker.io/team, `+
			`with no tag; or "*" for all`),
		yamlfile.Require(len(g.Users) > 0, "users", `must say whom the credentials serve: a list of names, or "*" for everyone`),
		yamlfile.Require(len(userlist.Mentions(g)) == 0, "users", "cannot name a group here; list its members"),
	)
}

// prefix begins the full name, with a slash after it, of every repository that the grant covers.
func (g Grant) prefix() (prefix string, ok bool) {
	if g.Repository == "*" {
		return "", true
	}
	whole := strings.TrimSuffix(g.Repository, "/")
	host, _, _ := strings.Cut(whole, "/")
	// With two more parts, the library neither takes the host for a repository nor adds Docker Hub's "library/".
	const more = "/a/a"
	repository, err := name.NewRepository(whole+more, name.StrictValidation)
	if err != nil || strings.Contains(host, "*") || strings.Contains(whole, "//") {
		return "", false
	}
	return strings.TrimSuffix(repository.Name(), more) + "/", true
}

func (g Grant) covers(user string, repository name.Repository) bool {
	prefix, ok := g.prefix()
	return ok && strings.HasPrefix(repository.Name()+"/", prefix) && (slices.Contains(g.Users, user) || slices.Contains(g.Users, "*"))
}

// Login is a user's own credential for a registry.
type Login = authn.AuthConfig

// rights is what a request may show to its registry. The zero value is a stranger's.
type rights struct {
	own     Login
	granted bool
}

func rightsOf(request Request, repository name.Repository, grants []Grant) rights {
	return rights{
		own:     request.Logins[repository.RegistryStr()],
		granted: slices.ContainsFunc(grants, func(g Grant) bool { return g.covers(request.User, repository) }),
	}
}

// fingerprint is equal for equal rights. The store keeps it, so that no password outlives its pull.
func (r rights) fingerprint() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %t", r.own, r.granted)))
}

func (r rights) authenticator(ctx context.Context, repository name.Repository) (authn.Authenticator, error) {
	switch {
	case r.own != Login{}:
		return authn.FromConfig(r.own), nil
	case r.granted:
		found, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
		if err != nil {
			return nil, onNode(fmt.Errorf("the node cannot read its own login for %s: %w", repository.RegistryStr(), err))
		}
		return found, nil
	}
	return authn.Anonymous, nil
}

// advice is the way out when the registry at host has refused these rights.
func (r rights) advice(host string) string {
	switch {
	case r.own != Login{}:
		return "it was shown your login, so run `docker login " + host + "` and then `rung retry --registry-auth`"
	case r.granted:
		return "it was shown the node's login, so ask the admin to run `docker login " + host + "` as root on the nodes"
	}
	return "if it is private, run `docker login " + host + "` and submit or retry with --registry-auth, " +
		"or ask the admin to add you to `images.credentials` in the agent's configuration"
}

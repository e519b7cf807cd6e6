// Package app says how a YARN application is kept as a Rung job.
//
// An application is a job with one master stage. The job's files hold the application's resources and its manifest.
// Each attempt of the master adds one on-demand stage, whose tasks are its containers. The job's annotations hold
// what the master has reported.
//
// A container passes through these packages:
//  1. gateway takes the client's submission, and submits the job.
//  2. master runs in the master's task. It turns the master's asks into Allocate calls, and its starts into Launch calls.
//  3. launch turns the container's command and variables into a script.
//  4. container runs in the container's task. It prepares the work directory, and runs the script.
package app

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/yarn/hadooppb"
)

// The job's files that are not resources. Every task finds them in its work directory.
const (
	// ManifestFile holds an encoded Manifest. An application with an unmanaged master needs none.
	ManifestFile = ".yarn-manifest"
	// ConfFile is a folder with the submitter's Hadoop configuration. It is optional, and serves as HADOOP_CONF_DIR on
	// nodes that have none of their own.
	ConfFile = ".yarn-conf"
)

// A Manifest is what the master's sidecar needs to know of a submission.
type Manifest struct {
	Submission *hadooppb.ApplicationSubmissionContext `json:"-"`
	// Resources says where each resource is among the job's files, by its ResourceKey. A path is relative to the work
	// directory, and names what the container is to see, so an archive is already unpacked.
	Resources map[string]string
	// JavaHome is the submitter's. It serves on nodes that have that folder and set no JAVA_HOME.
	JavaHome string
	// SubmittedAt is in milliseconds since 1970.
	SubmittedAt int64
	// ShufflePort is that of the shuffle service on all the application's nodes, or 0 if it needs none.
	ShufflePort int
	// Hosts travels in HostsFile.
	Hosts Hosts `json:"-"`
}

type encodedManifest struct {
	*Manifest
	Context []byte
}

// Encode returns the content of ManifestFile.
func (m *Manifest) Encode() ([]byte, error) {
	context, err := proto.Marshal(m.Submission)
	if err != nil {
		return nil, err
	}
	return json.Marshal(encodedManifest{m, context})
}

// ParseManifest is the reverse of Encode.
func ParseManifest(data []byte) (*Manifest, error) {
	encoded := encodedManifest{Manifest: &Manifest{Submission: &hadooppb.ApplicationSubmissionContext{}}}
	err := json.Unmarshal(data, &encoded)
	if err == nil {
		err = proto.Unmarshal(encoded.Context, encoded.Submission)
	}
	if err != nil {
		return nil, fmt.Errorf("the application's manifest cannot be read: %w; submit the application again", err)
	}
	return encoded.Manifest, nil
}

// ResourceKey is the same for two resources that give a container the same thing.
func ResourceKey(resource *hadooppb.LocalResource) string {
	return fmt.Sprintf("%s %d %q %s", resource.GetType(), resource.GetTimestamp(), resource.GetPattern(), URL(resource.GetResource()))
}

// URL writes a resource's address in one form. One with no scheme is a bare path.
func URL(url *hadooppb.URL) string {
	file := path.Clean(cmp.Or(url.GetFile(), "/"))
	if url.GetScheme() == "" {
		return file
	}
	host := url.GetHost()
	if url.GetPort() > 0 {
		host = fmt.Sprintf("%s:%d", host, url.GetPort())
	}
	return strings.ToLower(url.GetScheme()) + "://" + host + file
}

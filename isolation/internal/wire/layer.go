package wire

// Layer is the name, in a sandbox's directory, of what a task has written to its image.
const Layer = "layer"

// Image is a root in place of the host's.
type Image struct {
	Root string
	// Base is a layer over Root that holds the mount points. Without one, init makes them in the task's own layer.
	Base string `json:",omitempty"`
}

// ImageHostFiles are the host's files that an image is shown too.
var ImageHostFiles = []string{"/etc/resolv.conf", "/etc/hosts"}

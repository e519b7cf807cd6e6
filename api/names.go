package api

import "regexp"

// maxNodeName leaves room for the name in that of a directory.
const maxNodeName = 200

var nodeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// IsNodeName reports whether a node may be called that.
func IsNodeName(name string) bool { return len(name) <= maxNodeName && nodeName.MatchString(name) }

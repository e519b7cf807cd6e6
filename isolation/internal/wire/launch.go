package wire

// An init from before base layers starts each command in an image through the agent's program, under the name
// OldHelperName. It sends its request on OldHelperFD, and ends its task unless it gets a Launched.
const (
	OldHelperName = "rung-oci"
	OldHelperFD   = 3
)

// Launched answers such an init.
type Launched struct {
	Failure *Failure
}

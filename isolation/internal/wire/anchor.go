package wire

// Anchor is the name, in a sandbox's directory, of the mount point of its root.
//
// An unmount, or the end of a mount namespace, parts every mount from those on top of it. A descriptor that a task
// had passed out of its sandbox would then lead to what they hid, such as the host's /tmp or a closed path. Only when
// a mount point is removed, from another namespace, does the kernel leave the mounts on it joined. So a root always
// ends in that way.
const Anchor = "anchor"

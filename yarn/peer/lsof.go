package peer

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"
)

// askLsof finds the owner of a socket where the kernel has no call for it. Unless the caller is root, it finds only
// the caller's own.
func askLsof(program string, local, remote netip.AddrPort) (socket, error) {
	lsof := exec.Command(program, "-nPw", "-Fun", fmt.Sprint("-iTCP:", local.Port()))
	listing, err := lsof.Output()
	if lsof.ProcessState == nil { // Otherwise it has only found nothing.
		return socket{}, fmt.Errorf("asking lsof who the client is: %w", err)
	}
	var uid string
	for line := range strings.Lines(string(listing)) {
		field, value := line[0], strings.TrimSpace(line[1:])
		if from, to, _ := strings.Cut(value, "->"); field == 'u' {
			uid = value
		} else if field == 'n' && isEnd(from, local) && isEnd(to, remote) {
			number, err := strconv.ParseUint(uid, 10, 32)
			return socket{uid: uint32(number)}, err
		}
	}
	return socket{}, errGone
}

// isEnd also takes the forms in which an IPv6 socket, as Java's are, shows an IPv4 address.
func isEnd(text string, end netip.AddrPort) bool {
	address := end.Addr().Unmap()
	for _, form := range []string{"%s:%d", "[%s]:%d", "[::%s]:%d", "[::ffff:%s]:%d"} {
		if text == fmt.Sprintf(form, address, end.Port()) {
			return true
		}
	}
	return false
}

package client

import "strings"

// LastWords keeps the end of what is written to it, such as the stderr of a command that Exec runs.
type LastWords []byte

func (l *LastWords) Write(text []byte) (int, error) {
	const most = 1000
	*l = append(*l, text...)
	*l = (*l)[max(0, len(*l)-most):]
	return len(text), nil
}

func (l LastWords) String() string { return strings.TrimSpace(string(l)) }

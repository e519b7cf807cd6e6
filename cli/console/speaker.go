package console

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/rung/rung/internal/lazy"
)

// LongestLine is how much of an unfinished line is held back, so that it is not torn by another task's.
const LongestLine = 1 << 20

// A Speaker writes one stream of one attempt. Its zero options pass bytes through as they come.
type Speaker struct {
	Screen *Screen
	// Label begins each line.
	Label string
	// Whole holds back a line until it is finished.
	Whole bool
	// Tame takes out whatever would steer a terminal.
	Tame bool
	// Encode, if set, rewrites whole lines.
	Encode func([]byte) []byte
	held   []byte
	// midLine says that what was last put ended no line, and torn that another speaker once came between.
	midLine, torn bool
}

func (s *Speaker) Write(p []byte) (int, error) {
	if !s.Whole && !s.Tame {
		return len(p), s.put(p)
	}
	s.held = append(s.held, p...)
	ready := len(s.held)
	switch last := bytes.LastIndexByte(p, '\n'); {
	case s.Whole && last >= 0:
		ready -= len(p) - last - 1
	case s.Whole && ready < LongestLine:
		ready = 0
	case ready > 0 && s.held[ready-1] == 0xC2: // Half of a control character, perhaps.
		ready--
	}
	err := s.put(s.held[:ready])
	s.held = append(s.held[:0], s.held[ready:]...)
	return len(p), err
}

// Close writes what was held back.
func (s *Speaker) Close() error { return s.put(s.held) }

// Torn reports whether another speaker ever came into one of its lines.
func (s *Speaker) Torn() bool { return s.torn }

func (s *Speaker) put(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	if s.Encode != nil {
		text = s.Encode(text)
	}
	screen, finished := s.Screen, text[len(text)-1] == '\n'
	if s.Tame {
		text = Tame(text, screen.coloured())
	}
	screen.mu.Lock()
	defer screen.mu.Unlock()
	s.midLine, s.torn = !finished, s.torn || s.midLine && screen.open != s
	if s.Label != "" {
		text = labelled(text, s.Label, screen.open != s)
	}
	switch {
	case screen.bar:
		text = append([]byte(clearLine), text...)
	case screen.open != nil && screen.open != s:
		text = append([]byte("\n"), text...)
	}
	screen.bar, screen.open = false, s
	if finished {
		screen.open = nil
	}
	_, err := screen.File.Write(text)
	return err
}

func labelled(text []byte, label string, fresh bool) []byte {
	var out []byte
	for line := range bytes.Lines(text) {
		if fresh {
			out = append(out, label...)
		}
		out, fresh = append(out, line...), true
	}
	return out
}

var steering = lazy.Regexp(`\x1b\[[0-9;]{0,40}m|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]`)

// Tame spells out control characters. It keeps line ends and tabs, and may keep colours, which it ends with the line.
func Tame(text []byte, colours bool) []byte {
	var out []byte
	for line := range bytes.Lines(text) {
		body, coloured := bytes.TrimSuffix(line, []byte("\n")), false
		out = append(out, steering().ReplaceAllFunc(body, func(found []byte) []byte {
			if r, size := utf8.DecodeRune(found); size == len(found) {
				return fmt.Appendf(nil, `\x%02x`, r)
			}
			coloured = colours
			if coloured {
				return found
			}
			return nil
		})...)
		if coloured {
			out = append(out, noColour...)
		}
		out = append(out, line[len(body):]...)
	}
	return out
}

package slurm

import (
	"fmt"
	"strings"
)

// An option is one that a command knows. Tables write it NAME or NAME/LETTER, and then = if it takes a value,
// or ? if it takes one only when that is joined to it.
type option struct {
	name, letter    string
	needs, mayTake  bool
	hint, notServed bool
}

// options are all that a command knows, so that an abbreviation means what it does to Slurm.
type options []option

func newOptions(served, hints, notServed string) (all options) {
	for class, table := range []string{served, hints, notServed} {
		for word := range strings.FieldsSeq(table) {
			o := option{needs: strings.HasSuffix(word, "="), mayTake: strings.HasSuffix(word, "?"), hint: class == 1, notServed: class == 2}
			o.name, o.letter, _ = strings.Cut(strings.TrimRight(word, "=?"), "/")
			all = append(all, o)
		}
	}
	return all
}

// A setting is an option as it was given.
type setting struct {
	option
	value string
}

func (all options) long(name string) (option, error) {
	var near []option
	var names []string
	for _, o := range all {
		if o.name == name {
			return o, nil
		}
		if strings.HasPrefix(o.name, name) {
			near, names = append(near, o), append(names, "--"+o.name)
		}
	}
	switch {
	case len(near) == 1:
		return near[0], nil
	case len(near) > 1:
		return option{}, fmt.Errorf("option '--%s' is ambiguous; write one of %s", name, strings.Join(names, ", "))
	case strings.Contains(name, "_"): // Older releases spelled some so, as in --cpu_bind.
		return all.long(strings.ReplaceAll(name, "_", "-"))
	}
	return option{}, fmt.Errorf("unrecognized option '--%.60s'; --help lists those that Rung serves", name)
}

func (all options) short(letter string) (option, error) {
	for _, o := range all {
		if o.letter == letter {
			return o, nil
		}
	}
	return option{}, fmt.Errorf("invalid option -- '%s'; --help lists those that Rung serves", letter)
}

// leading reads options as getopt_long does, up to the first word that is none.
func (all options) leading(words []string) (settings []setting, rest []string, err error) {
	for len(words) > 0 && len(words[0]) > 1 && words[0][0] == '-' {
		word := words[0]
		words = words[1:]
		if word == "--" {
			break
		}
		found, complete, err := all.word(word)
		if err != nil {
			return nil, nil, err
		}
		if last := &found[len(found)-1]; !complete && len(words) == 0 {
			return nil, nil, fmt.Errorf("option '--%s' requires an argument", last.name)
		} else if !complete {
			last.value, words = words[0], words[1:]
		}
		settings = append(settings, found...)
	}
	return settings, words, nil
}

// word reads one word of options. It is not complete if the next word is the value of the last.
func (all options) word(word string) (found []setting, complete bool, err error) {
	if long, isLong := strings.CutPrefix(word, "--"); isLong {
		name, value, joined := strings.Cut(long, "=")
		o, err := all.long(name)
		if err == nil && joined && !o.needs && !o.mayTake {
			err = fmt.Errorf("option '--%s' doesn't allow an argument", o.name)
		}
		return []setting{{o, value}}, joined || !o.needs, err
	}
	for at, letter := range word[1:] {
		o, err := all.short(string(letter))
		if err != nil {
			return nil, false, err
		}
		if value := word[at+2:]; o.needs || o.mayTake {
			return append(found, setting{o, value}), value != "" || o.mayTake, nil
		}
		found = append(found, setting{option: o})
	}
	return found, true, nil
}

// anywhere reads options that may also follow arguments, and refuses those that are not served.
func (all options) anywhere(words []string) (settings []setting, args []string, err error) {
	for len(words) > 0 {
		found, rest, err := all.leading(words)
		if err != nil {
			return nil, nil, err
		}
		settings, words = append(settings, found...), rest
		if len(rest) > 0 {
			args, words = append(args, rest[0]), rest[1:]
		}
	}
	for _, s := range settings {
		if err := s.check(all); err != nil {
			return nil, nil, err
		}
	}
	return settings, args, nil
}

// An answer ends a command well, with a text in place of its work.
type answer string

func (a answer) Error() string { return string(a) }

// everyCommand are the options that all commands serve.
const everyCommand = " help usage version/V "

// check refuses a setting that is not served, and answers one that asks about the command.
func (s setting) check(all options) error {
	switch {
	case s.notServed:
		return fmt.Errorf("Rung does not serve --%s, and the result would differ without it; remove it", s.name) //nolint:staticcheck // A name.
	case s.name == "help" || s.name == "usage":
		return answer(all.help())
	case s.name == "version":
		return answer(versionLine())
	}
	return nil
}

func (all options) help() string {
	var served, hints strings.Builder
	for _, o := range all {
		line := "      --" + o.name
		if o.letter != "" {
			line = "  -" + o.letter + ", --" + o.name
		}
		if o.needs {
			line += "=VALUE"
		} else if o.mayTake {
			line += "[=VALUE]"
		}
		if o.hint {
			hints.WriteString("\n" + line)
		} else if !o.notServed {
			served.WriteString("\n" + line)
		}
	}
	return "This is Rung's stand-in for Slurm's command. These options have Slurm's meaning:" + served.String() +
		"\n\nThese are accepted, and have no effect:" + hints.String()
}

// list splits a value at its commas.
func list(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}

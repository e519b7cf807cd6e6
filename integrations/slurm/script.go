package slurm

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/rung/rung/internal/resource"
)

// maxScript is Slurm's default limit.
const maxScript = 4 * resource.MiB

// readScript refuses what Slurm does. The bytes are sent as they are, since the shell reads them.
func readScript(from io.Reader) ([]byte, error) {
	script, err := io.ReadAll(io.LimitReader(from, int64(maxScript)+1))
	switch {
	case err != nil:
		return nil, err
	case len(script) > int(maxScript):
		return nil, fmt.Errorf("the batch script is larger than %s; move its data into a file", maxScript)
	case len(bytes.TrimSpace(script)) == 0:
		return nil, errors.New("the batch script is empty")
	case bytes.IndexByte(script, 0) >= 0:
		return nil, errors.New("the batch script holds a NUL byte, as a program or UTF-16 text does; save it as UTF-8, or use --wrap")
	case bytes.HasPrefix(script, []byte("\uFEFF")):
		return nil, errors.New("the batch script begins with a byte order mark, which hides its #! line; save it as UTF-8 without one")
	case !bytes.HasPrefix(script, []byte("#!")):
		return nil, errors.New("this does not look like a batch script; its first line must be #! and the path of an interpreter, such as #!/bin/bash")
	case bytes.Contains(script, []byte("\r\n")) || !bytes.Contains(script, []byte("\n")) && bytes.Contains(script, []byte("\r")):
		return nil, errors.New(`the batch script has DOS or Mac line breaks (\r), which a shell misreads; convert it with dos2unix or mac2unix`)
	}
	return script, nil
}

// readDirectives applies the #SBATCH lines above a script's first command. Its errors begin with the line's number.
// foreign refuses the lines of PBS and LSF, which Slurm would obey too.
func (r *request) readDirectives(script []byte, all options, foreign bool) error {
	number, header := 0, true
	for line := range strings.Lines(string(script)) {
		number++
		rest, directive := strings.CutPrefix(line, "#SBATCH")
		trimmed := strings.TrimSpace(line)
		var err error
		switch {
		case directive && header:
			err = r.readDirective(rest, all)
		case strings.HasPrefix(trimmed, "#SBATCH"):
			r.notes = append(r.notes, fmt.Sprintf("the #SBATCH on line %d is indented or follows a command, so as in Slurm it does not count", number))
			if !header {
				return nil
			}
		case foreign && header && (strings.HasPrefix(line, "#PBS ") || strings.HasPrefix(line, "#BSUB ")):
			err = errors.New("the lines of PBS and LSF are not served; write it as an #SBATCH line, or give --ignore-pbs")
		case trimmed != "" && trimmed[0] != '#':
			header = false
		}
		if err != nil {
			return fmt.Errorf("%d: %w", number, err)
		}
	}
	return nil
}

func (r *request) readDirective(text string, all options) error {
	words, err := splitDirective(text)
	if err != nil {
		return err
	}
	settings, rest, err := all.leading(words)
	switch {
	case err != nil:
		return err
	case len(rest) > 0 && (strings.EqualFold(rest[0], "hetjob") || strings.EqualFold(rest[0], "packjob")):
		return errors.New("heterogeneous jobs are not served; submit each part as a job")
	case len(rest) > 0:
		return fmt.Errorf("invalid directive %+.60q; an option begins with - and a value with a space needs quotes", rest[0])
	}
	return r.apply(settings, all)
}

// splitDirective splits as Slurm does: quotes and backslashes hold a word together, # begins a comment,
// and nothing is expanded.
func splitDirective(text string) (words []string, err error) {
	var word strings.Builder
	var quote byte
	end := func() {
		if word.Len() > 0 {
			words = append(words, word.String())
		}
		word.Reset()
	}
	for at := 0; at < len(text); at++ {
		switch c := text[at]; {
		case c == '\\' && at+1 < len(text) && text[at+1] != '\n':
			at++
			word.WriteByte(text[at])
		case c == '\\':
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word.WriteByte(c)
		case c == '"' || c == '\'':
			quote = c
		case c == '#':
			at = len(text)
		case c < unicode.MaxASCII && unicode.IsSpace(rune(c)):
			end()
		default:
			word.WriteByte(c)
		}
	}
	end()
	if quote != 0 {
		return nil, fmt.Errorf("the %c is never closed", quote)
	}
	return words, nil
}

package streaming

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rung/rung/internal/lazy"
	"github.com/rung/rung/internal/shebang"
)

// A Command is a mapper, a combiner or a reducer.
type Command struct {
	Text string `json:"text"`
	// Hadoop says that Text is split into words as Hadoop splits it. Otherwise it is given to a shell.
	Hadoop bool `json:"hadoop,omitempty"`
}

// UnmarshalJSON also reads a bare string, which is how the first release stored a shell command in a job.
func (c *Command) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, &c.Text)
	}
	type fields Command
	return json.Unmarshal(data, (*fields)(c))
}

// hadoopWord is text in quotes, or a run of other text up to a space or a quote. Hadoop has no escapes, and does not
// join what touches a quote: -F'\t' is two words. A quote that is never closed takes the rest.
var hadoopWord = lazy.Regexp(`'([^']*)'?|"([^"]*)"?|([^ '"]+)`)

func hadoopWords(text string) (words []string) {
	for _, match := range hadoopWord().FindAllStringSubmatch(text, -1) {
		if word := match[1] + match[2] + match[3]; word != "" {
			words = append(words, word)
		}
	}
	return words
}

// ShellOperator returns a word such as | that the command will get as an argument, though it looks meant for a shell.
func (c Command) ShellOperator() string {
	for _, match := range hadoopWord().FindAllStringSubmatch(c.Text, -1) {
		if c.Hadoop && slices.Contains([]string{"|", "||", "&&", ";", "<", ">", ">>"}, match[3]) {
			return match[3]
		}
	}
	return ""
}

// words returns what to execute in a task. A program in the work directory wins over the host's of the same name.
// It does so only in the command itself, so that a sent `sort` can call the host's.
func (c Command) words() ([]string, error) {
	if !c.Hadoop {
		aliases, err := sentAliases(c.Text)
		return []string{"/bin/sh", "-c", aliases + c.Text}, err
	}
	words := hadoopWords(c.Text)
	if len(words) == 0 {
		return nil, errors.New("the command is empty")
	}
	if info, err := os.Stat(words[0]); err != nil || !info.Mode().IsRegular() || filepath.IsAbs(words[0]) {
		return words, nil
	}
	program, err := sentProgram(words[0])
	return append(program, words[1:]...), err
}

// aliasName matches what every shell takes as the name of an alias.
var aliasName = lazy.Regexp(`\w[\w.+-]*`)

// sentAliases returns a line of shell for each sent program that a command may name.
func sentAliases(command string) (string, error) {
	var lines strings.Builder
	for _, name := range slices.Compact(slices.Sorted(slices.Values(aliasName().FindAllString(command, -1)))) {
		info, err := os.Stat(name)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		first := strings.Fields(command)[0] == name
		if !first && !executable(info) && shebang.Interpreter(name) == nil && !isBinary(name) {
			continue // It is data.
		}
		program, err := sentProgram(name)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&lines, "alias %s=%s\n", name, shellWords(shellWords(program...)))
	}
	return lines.String(), nil
}

// sentProgram returns the words that run a file of the work directory. As in Hadoop, it needs no executable bit.
func sentProgram(name string) ([]string, error) {
	path := "./" + filepath.Clean(name)
	if interpreter := shebang.Interpreter(path); interpreter != nil {
		return append(interpreter, path), nil
	}
	if !isBinary(path) {
		return []string{"/bin/sh", path}, nil
	}
	if info, err := os.Stat(path); err != nil || executable(info) {
		return []string{path}, err
	}
	// Sent files are read-only, so the bit is set on a copy.
	dir, err := os.MkdirTemp("", "program-")
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	path = filepath.Join(dir, filepath.Base(path))
	return []string{path}, os.WriteFile(path, program, 0o755)
}

func executable(info os.FileInfo) bool { return info.Mode()&0o111 != 0 }

func isBinary(path string) bool {
	const elfMagic = "\x7fELF"
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(elfMagic))
	_, err = io.ReadFull(file, start)
	return err == nil && string(start) == elfMagic
}

func shellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// nameSent rewrites a command that begins with the path of a sent file, so that it begins with the file's name in the task.
func (c *Command) nameSent(path, name string) {
	word, rest, _ := strings.Cut(strings.TrimLeft(c.Text, " "), " ")
	if word == "" || !sameFile(word, path) && filepath.Clean(word) != name {
		return
	}
	if aliasName().FindString(name) != name {
		name = shellWords(name)
		if !c.Hadoop {
			name = shellWords(shebang.Interpreter(path)...) + " ./" + name
		}
	}
	c.Text = name + " " + rest
}

func sameFile(a, b string) bool {
	first, err := filepath.Abs(a)
	second, failure := filepath.Abs(b)
	return err == nil && failure == nil && first == second
}

package yamlfile

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

// setScalar reads text as the field's type demands and not as YAML would guess, so that a string
// such as 1.10 or no stays as written, and 010 is ten.
func setScalar(into reflect.Value, text string) error {
	if custom, ok := reflect.TypeAssert[encoding.TextUnmarshaler](into.Addr()); ok {
		return custom.UnmarshalText([]byte(text))
	}
	switch {
	case into.Type() == reflect.TypeFor[time.Duration]():
		duration, err := ParseDuration(text)
		into.SetInt(int64(duration))
		return err
	case into.Kind() == reflect.String:
		into.SetString(text)
	case into.Kind() == reflect.Bool:
		truth, known := truths[strings.ToLower(text)]
		if !known {
			return fmt.Errorf("expected true or false but found %s", quote(text))
		}
		into.SetBool(truth)
	case into.CanInt() || into.CanUint():
		return setInteger(into, text)
	case into.CanFloat():
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return fmt.Errorf("expected a number such as 2 or 0.5 but found %s", quote(text))
		}
		into.SetFloat(number)
	default:
		return errors.New("this key cannot be set in a file")
	}
	return nil
}

var truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func setInteger(into reflect.Value, text string) error {
	number, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return fmt.Errorf("expected a whole number but found %s", quote(text))
	case into.CanUint() && number < 0:
		return fmt.Errorf("expected 0 or more but found %s", quote(text))
	case err == nil && into.CanInt() && !into.OverflowInt(number):
		into.SetInt(number)
	case err == nil && into.CanUint() && !into.OverflowUint(uint64(number)):
		into.SetUint(uint64(number))
	default:
		return fmt.Errorf("the number %s is out of range", quote(text))
	}
	return nil
}

var (
	bareNumber = regexp.MustCompile(`^[\d.]{1,20}$`)
	withDays   = regexp.MustCompile(`^(?:(\d+(?:\.\d+)?)d)?((?:[\d.]+[a-zµ]+)*)$`)
)

// ParseDuration reads a time such as "90s", "1h30m" or "7d". A bare number other than 0 is refused,
// since Slurm would read it as minutes and Hadoop as milliseconds.
func ParseDuration(text string) (time.Duration, error) {
	compact := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if compact == "0" {
		return 0, nil
	}
	if bareNumber.MatchString(compact) {
		return 0, fmt.Errorf("the time %[1]s is ambiguous without a unit; write %[1]ss, %[1]sm or %[1]sh", compact)
	}
	if match := withDays.FindStringSubmatch(compact); match != nil && compact != "" {
		days, _ := strconv.ParseFloat("0"+match[1], 64) // Too many days become +Inf, which is refused below.
		if duration, err := time.ParseDuration(fmt.Sprintf("%fh%s", days*24, match[2])); err == nil {
			return duration, nil
		}
	}
	return 0, fmt.Errorf("cannot read %s as a time; write it like 30s, 10m, 1h30m or 7d", quote(text))
}

// Command is a program and its arguments. In a file, a string runs in sh -c and a list runs as it is.
type Command []string

// UnmarshalYAML reads either form.
func (c *Command) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*c = nil
		if strings.TrimSpace(node.Value) != "" {
			*c = Command{"/bin/sh", "-c", node.Value}
		}
		return nil
	}
	words := make(Command, len(node.Content))
	for i, word := range node.Content {
		if word.Kind == yaml.AliasNode {
			word = word.Alias
		}
		if node.Kind != yaml.SequenceNode || word.Kind != yaml.ScalarNode {
			return errors.New(`expected a string or a list of words; put a command that contains ": " or starts with { in quotes`)
		}
		words[i] = word.Value
	}
	*c = words
	return nil
}

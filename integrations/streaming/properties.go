package streaming

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/rung/rung/internal/resource"
)

const keyFieldsProperty = "stream.num.map.output.key.fields"

var (
	// changesResult matches Hadoop's properties that cannot be passed over without a different answer.
	changesResult = regexp.MustCompile(`^(stream\.|mapred(uce)?\..*(comparator|separator|delimiter|partitioner\.class|recursive)|map\.output\.key|textinputformat\.)` +
		`|^mapred(uce)?\.output\.(fileoutputformat\.)?compress$`)
	notInVariable = regexp.MustCompile(`[^A-Za-z0-9]`)
)

// Define takes one of Hadoop's -D NAME=VALUE. As there, the commands find it in their environment, with _ for each dot.
func (j *Job) Define(text string) (err error) {
	name, value, found := strings.Cut(text, "=")
	if !found {
		return fmt.Errorf("expected NAME=VALUE but found %.60q", text)
	}
	number := func(digits string, least int) (n int) {
		if n, err = strconv.Atoi(digits); err != nil || n < least {
			err = fmt.Errorf("%s needs a whole number of at least %d, not %.60q", name, least, value)
		}
		return n
	}
	switch name {
	case "mapreduce.job.reduces", "mapred.reduce.tasks":
		j.Reducers = number(value, 0)
	case "mapreduce.input.fileinputformat.split.maxsize", "mapred.max.split.size":
		j.Split = resource.Bytes(number(value, 1))
	case keyFieldsProperty:
		j.KeyFields = number(value, 1)
	case "num.key.fields.for.partition":
		j.PartitionFields = number(value, 1)
	case "mapreduce.partition.keypartitioner.options", "mapred.text.key.partitioner.options":
		fields, leading := strings.CutPrefix(value, "-k1,")
		if j.PartitionFields = number(fields, 1); !leading || err != nil {
			err = fmt.Errorf("%s can only be -k1,N here; put the fields to partition by first", name)
		}
	default:
		if changesResult.MatchString(name) {
			err = fmt.Errorf("%.100s is not supported, and the result would differ without it; keys end at a tab, are sorted by their bytes, and are written as plain text", name)
		}
	}
	if j.Properties == nil {
		j.Properties = map[string]string{}
	}
	j.Properties[notInVariable.ReplaceAllString(name, "_")] = value
	return err
}

package textfile

import (
	"crypto/rand"
	"reflect"
	"strings"
	"testing"
)

func TestByteOrderMarksGiveTheSameText(t *testing.T) {
	for _, raw := range []string{"é\n", "\xef\xbb\xbfé\n", "\xff\xfe\xe9\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		if got, err := Decode(strings.NewReader(raw), 100); err != nil || got != "é\n" {
			t.Errorf("Decode(%q) = %q, %v", raw, got, err)
		}
	}
}

func TestOtherEncodingsAreRefusedWithTheLine(t *testing.T) {
	for _, raw := range []string{"a\ncaf\xe9\n", "a\nb\x00c\x00"} {
		if _, err := Decode(strings.NewReader(raw), 100); err == nil || !strings.Contains(err.Error(), "line 2 is not UTF-8") {
			t.Errorf("Decode(%q): %v", raw, err)
		}
	}
}

func TestEndlessInputIsRefusedAtTheLimit(t *testing.T) {
	if _, err := Decode(rand.Reader, 1024); err == nil || !strings.Contains(err.Error(), "limit of 1KiB") {
		t.Errorf("got %v", err)
	}
	if _, err := Decode(strings.NewReader("1234"), 4); err != nil {
		t.Errorf("input at the limit: %v", err)
	}
}

func TestAMissingFileIsNamedOnce(t *testing.T) {
	if _, err := Read("absent.csv", 1); err == nil || err.Error() != "absent.csv: no such file or directory" {
		t.Errorf("got %v", err)
	}
}

func TestTablesAreReadAsSpreadsheetsSaveThem(t *testing.T) {
	want := []Row{{2, []string{"host", "rack"}}, {4, []string{"a", "r,1"}}}
	for _, text := range []string{
		"\nhost,rack\n\na,\"r,1\"\n",
		";\r\nhost;rack\r\n;\r\na;r,1\r\n",
		"\nhost,rack,,\n,,,\na,\"r,1\",,\n",
		"\nhost\track\n \t\na\tr,1",
		"sep=;\r\nhost;rack\r\n\r\na;r,1\r\n",
		"\rhost, rack \r\r a, \"r,1\"\r",
	} {
		if got, err := ParseTable("t", text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("ParseTable(%q) = %v, %v", text, got, err)
		}
	}
}

func TestAnOpenQuoteNamesItsLine(t *testing.T) {
	if _, err := ParseTable("t.csv", "a,b\n\"c,d\ne,f\n"); err == nil || !strings.HasPrefix(err.Error(), "t.csv:2: a quotation mark") {
		t.Errorf("got %v", err)
	}
}

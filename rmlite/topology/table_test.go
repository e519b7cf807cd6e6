package topology

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryWayOfSavingATableGivesTheSameRacks(t *testing.T) {
	for name, text := range map[string]string{
		"hadoop":         "n1 /r1\n10.0.0.2 /dc/r2\n",
		"ragged":         "\n  n1\t\t/r1  \n\n10.0.0.2    /dc/r2",
		"comments":       "# racks, by \"row\"; 2 of them\nn1 /r1 # new, in May\n10.0.0.2 /dc/r2 #old\n",
		"csv":            "n1,/r1\n10.0.0.2,/dc/r2\n",
		"excel":          "\ufeffHost Name;Rack\r\nN1;r1\r\n;\r\n10.0.0.2;dc/r2/\r\n",
		"old mac":        "# racks\rn1,/r1\r10.0.0.2,/dc/r2\r",
		"title":          "Hall 2 inventory\n\nhost;rack\nn1;/r1\n10.0.0.2;/dc/r2\n",
		"other columns":  "Location,Rack,Owner,Hostname,IP address\nOslo,/r1,\"Ng, A\",n1,\nOslo,/dc/r2,,n2,10.0.0.2\n",
		"name and ip":    "10.0.0.1 n1 /r1\n10.0.0.2 n2 /dc/r2\n",
		"spaced header":  "HOST RACK\nn1 r1\n10.0.0.2 dc/r2\n",
		"two files":      "host,rack\nn1,/r1\nhost,rack\n10.0.0.2,/dc/r2\n",
		"repeated host":  "n1 /r1\nN1. /R1\n10.0.0.2 /dc/r2\n",
		"qualified name": "n1.example.com /r1\n10.0.0.2 /dc/r2\n",
	} {
		table, err := LoadTable(write(t, filepath.Join(t.TempDir(), "racks"), text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		for host, want := range map[string]string{"n1": "/r1", "N1.Example.com": "/r1", "10.0.0.2:80": "/dc/r2", "host": DefaultRack} {
			if got := table.Rack(host); got != want {
				t.Errorf("%s: %s is in %s, want %s", name, host, got, want)
			}
		}
	}
}

func TestABadTableNamesTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"# c\nn1 /r1\nn2 /r1\n\nN1 /r2\n": "racks:5: n1 is in /r1 on line 2 and in /r2 on line 5",
		"n1 /r1\nn2\n":                    `racks:2: "n2" is not a host and a rack`,
		"host,rack\nn1,/r1\nn2,\n":        `racks:3: "n2" has no rack`,
		"host,rack\n,/r1\n":               "racks:2: the row has no host",
		"/r1 n1\n":                        `racks:1: "/r1" is not a host's name`,
		"n1,r1,ann\n":                     "racks:1: there are 3 columns",
		"n1 /r\x1b[2J\n":                  `racks:1: "/r\x1b[2J" is not a rack`,
		"# nothing\n":                     "racks: the table lists no host",
	} {
		if _, err := ParseTable("racks", text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestALooseMatchIsNeverAGuess(t *testing.T) {
	table, err := ParseTable("racks", "a.east /r1\na.west /r2\na.north /r1\n10 /r3\n2001:DB8:0::1 /r4\n")
	if err != nil {
		t.Fatal(err)
	}
	for host, want := range map[string]string{
		"a": DefaultRack, "a.south": DefaultRack, "a.west": "/r2", "10.0.0.1": DefaultRack, "[2001:db8::1]:7": "/r4", "": DefaultRack,
	} {
		if got := table.Rack(host); got != want {
			t.Errorf("%q is in %s, want %s", host, got, want)
		}
	}
}

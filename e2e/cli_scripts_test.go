package e2e

import (
	"testing"

	"github.com/rung/rung/e2e/harness"
)

func TestAScriptWithAnotherSystemsDirectivesIsRefused(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	for text, want := range map[string]string{
		"#!/bin/sh\n#PBS -J 1-9\necho ran\n": "#PBS lines",
		"#!/bin/sh\n#$ -t 1-9\necho ran\n":   "#$ lines",
	} {
		for _, verb := range []string{"run", "submit"} {
			result := c.Rung(verb, c.WriteFile("job", text))
			if says(t, result.Stderr, want, "--count"); result.Code == 0 || result.Stdout != "" {
				t.Errorf("%s of %q: got %+v", verb, text, result)
			}
		}
	}
	const generator = "#!/bin/sh\n##SBATCH -n 1\ncat <<END\n#SBATCH -n 2\nEND\n"
	wantPrinted(t, "a script that only writes such lines", c.Must("run", c.WriteFile("job", generator)), "#SBATCH -n 2\n")
}

func TestEachRowReadsSpacesRowLabelsAndNamesThatDifferInCase(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	for _, table := range []struct{ text, variables, want string }{
		{"TaskID   Sample   Group\n1        s1       wt\n", "$TaskID $sample $Group", "1 s1 wt\n"},
		{",rate,seed\n0,0.1,7\n", "$row_name $rate $seed", "0 0.1 7\n"},
		{"\"\",\"rate\"\n\"first\",0.1\n", "$row_name $rate", "first 0.1\n"},
		{"dE,DE\n1,2\n", "$dE $DE ${de-unset}", "1 2 unset\n"},
	} {
		wantPrinted(t, table.text, c.Must("run", "--each-row", c.WriteFile("table", table.text), "--", "sh", "-c", "echo "+table.variables), table.want)
	}
}

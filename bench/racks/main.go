// Command racks times finding the racks of 4,500 hosts: from a table, from a script that is given many
// hosts at once, and from the same script called for each host. It exits 1 if the table takes over 20 ms.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/rmlite/topology"
)

const target = 20 * time.Millisecond

// script looks its arguments up in the table, in one pass of awk.
const script = `#!/bin/sh
exec awk -v hosts="$*" '{ rack[$1] = $2 }
END { n = split(hosts, h, " "); for (i = 1; i <= n; i++) print (h[i] in rack) ? rack[h[i]] : "/default-rack" }' "${0%/*}/table"
`

func main() {
	count := flag.Int("hosts", 4500, "the number of hosts")
	flag.Parse()
	if err := run(*count); err != nil {
		fmt.Fprintln(os.Stderr, "racks:", err)
		os.Exit(1)
	}
}

func run(count int) error {
	dir, err := os.MkdirTemp("", "racks")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var hosts, racks []string
	var table strings.Builder
	for i := range count {
		hosts, racks = append(hosts, fmt.Sprintf("node%04d.example.com", i)), append(racks, fmt.Sprintf("/rack%03d", i/40))
		fmt.Fprintln(&table, hosts[i], racks[i])
	}
	tablePath, scriptPath := filepath.Join(dir, "table"), filepath.Join(dir, "script")
	if err := errors.Join(os.WriteFile(tablePath, []byte(table.String()), 0o600), os.WriteFile(scriptPath, []byte(script), 0o700)); err != nil {
		return err
	}
	var medians []time.Duration
	for _, way := range []struct {
		name   string
		config topology.Config
		runs   int
	}{
		{"table, loaded and resolved", topology.Config{Table: tablePath}, 21},
		{"script, 100 hosts to a call", topology.Config{Script: scriptPath}, 3},
		{"script, called for each host", topology.Config{Script: scriptPath, ScriptHosts: 1}, 1},
	} {
		median, err := measure(way.config, way.runs, hosts, racks)
		if err != nil {
			return fmt.Errorf("%s: %w", way.name, err)
		}
		fmt.Printf("%-30s %10s  (%d hosts, median of %d)\n", way.name, median.Round(10*time.Microsecond), count, way.runs)
		medians = append(medians, median)
	}
	if medians[0] > target {
		return fmt.Errorf("the table missed its target of %s", target)
	}
	return nil
}

func measure(config topology.Config, runs int, hosts, want []string) (time.Duration, error) {
	var times []time.Duration
	for range runs {
		start := time.Now()
		resolver, err := topology.New(config)
		if err != nil {
			return 0, err
		}
		got := resolver.Resolve(context.Background(), hosts)
		times = append(times, time.Since(start))
		if !slices.Equal(got, want) {
			return 0, errors.Join(errors.New("the racks are wrong"), resolver.Problem())
		}
	}
	slices.Sort(times)
	return times[runs/2], nil
}

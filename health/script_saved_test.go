package health

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/health/report"
)

func TestAScriptAsItWasSavedRunsOrFailsWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"echo ERROR no first line\n":     "says: ERROR no first line",
		"#!/bin/sh\r\necho fine\r\n":     "dos2unix",
		"#!/bin/sed 1d;#\r\nERROR ran\n": "says: ERROR ran",
		"#!/usr/bin/env sh\r\n":          "dos2unix",
		"\uFEFF#!/bin/sh\necho fine\n":   "byte order mark",
	} {
		path := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
		got := Script{Name: "s", Style: hadoop, Command: []string{path}}.probe(t.Context(), false)
		if got.state != report.Failing || !strings.Contains(got.message, want) || strings.Contains(got.message, "secret") {
			t.Errorf("%q: got %+v, want %q", text, got, want)
		}
	}
}

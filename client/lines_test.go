package client

import (
	"testing"

	"pgregory.net/rapid"
)

func TestALineIsEncodedAsItsVariableWouldBe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		line := rapid.String().Draw(t, "line")
		var got, want Items
		if err := got.addLine(&lineItem{line}); err != nil {
			t.Fatal(err)
		}
		if err := want.Add(map[string]string{ItemVariable: line}); err != nil {
			t.Fatal(err)
		}
		if got.lines.String() != want.lines.String() {
			t.Fatalf("got %s, want %s", &got.lines, &want.lines)
		}
	})
}

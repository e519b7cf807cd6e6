package userlist

import (
	"slices"
	"testing"
)

func TestAListHasUsersByNameByGroupOrAll(t *testing.T) {
	for entry, want := range map[string]bool{"ann": true, "*": true, "@lab": true, "lab": false, "@ann": false, "bob": false, "@": false} {
		if got := Includes([]string{entry}, "ann", []string{"lab"}); got != want {
			t.Errorf("%q has ann of lab: %v, want %v", entry, got, want)
		}
	}
}

func TestGroupsAreFoundOnlyWhereUsersAreListed(t *testing.T) {
	type queue struct {
		Name     string   `yaml:"name"`
		Users    []string `yaml:"users" people:"users"`
		Children []queue  `yaml:"queues"`
	}
	type Inline struct {
		Homes map[string]string `yaml:"homes" people:"users"`
	}
	type config struct {
		Inline `yaml:",inline"`
		Top    *queue `yaml:"top"`
		None   *queue `yaml:"none"`
	}
	got := Mentions(config{
		Inline: Inline{map[string]string{"@a": "@value", "ann": "x"}},
		Top:    &queue{Name: "@name", Children: []queue{{}, {Users: []string{"bob", "@b"}}}},
	})
	if want := []Mention{{"a", "homes.@a"}, {"b", "top.queues.1.users.1"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

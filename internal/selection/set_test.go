package selection

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
)

func parse(t *testing.T, patterns ...string) Set {
	t.Helper()
	set, err := Parse(patterns)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func public(table string) lcr.Name { return lcr.Name{Schema: "public", Table: table} }

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		patterns []string
		in, out  []string
	}{
		{nil, []string{"a"}, nil},
		{[]string{"!public.tmp_*"}, []string{"a", "tmp"}, []string{"tmp_", "tmp_1"}},
		{[]string{"!public.a", "public.*", "public.a"}, []string{"b", "line\nbreak", "a.b"}, []string{"a"}},
		{[]string{"other.*"}, nil, []string{"a"}},
		{[]string{" PUBLIC.Orders "}, []string{"orders", "Orders"}, []string{"orders2", "my_orders", "orders\n"}},
		{[]string{`public."Orders"`}, []string{"Orders"}, []string{"orders"}},
		{[]string{`*."a.""*"`}, []string{`a."*`}, []string{`a."x`, `ax"*`}},
		{[]string{`p*."Order "*`}, []string{"Order lines"}, []string{"order lines"}},
		{[]string{"public.Ärger$-1", "public.İl"}, []string{"ärger$-1", "İl"}, nil},
	} {
		set := parse(t, c.patterns...)
		for _, table := range slices.Concat(c.in, c.out) {
			if got := set.Matches(lcr.Listing{Name: public(table)}); got != slices.Contains(c.in, table) {
				t.Errorf("%q matches %q: %v", c.patterns, table, got)
			}
		}
	}
}

func TestPartitionsFollowTheirAncestors(t *testing.T) {
	leaf := lcr.Name{Schema: "parts", Table: "jan"}
	parents := []lcr.Name{public("y2025"), public("events")}
	for patterns, want := range map[string]bool{
		"public.events":               true,
		"parts.jan":                   true,
		"public.other":                false,
		"!public.events":              false,
		"parts.jan !public.events":    false,
		"public.events !public.y2025": false,
		"public.events !parts.jan":    false,
		"public.events !parts.feb":    true,
	} {
		if got := parse(t, strings.Fields(patterns)...).Matches(lcr.Listing{Name: leaf, Parents: parents}); got != want {
			t.Errorf("%s: got %v", patterns, got)
		}
	}
}

func TestAPrintedNameSelectsItsTable(t *testing.T) {
	for _, table := range []string{"plain", "Mixed", `q"uote`, "d.ot", "*", " ", "!", "表"} {
		if name := public(table); !parse(t, name.String()).Matches(lcr.Listing{Name: name}) {
			t.Errorf("%s does not select itself", name)
		}
	}
}

func TestMalformedPatterns(t *testing.T) {
	for text, want := range map[string]string{
		"":                  "missing",
		"!":                 "missing",
		"public.":           "missing",
		"orders":            "schema.table",
		"*":                 "*.*",
		"db.public.orders":  "holds a dot",
		`public."a`:         "not closed",
		`public.""`:         "empty",
		"public.a b":        "double quotes",
		"public.a,public.b": "double quotes",
		"public.tmp%":       "only wildcard",
		"public.\xff":       "double quotes",
	} {
		_, err := Parse([]string{"a.b", text})
		var malformed *PatternError
		if !errors.As(err, &malformed) || malformed.Index != 1 || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestStringIsCanonical(t *testing.T) {
	got := parse(t, "! b.X", "Z.**", `a."B"`, "z.*").String()
	if want := `a."B", z.*, !b.x`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if none, all := (Set{}).String(), parse(t, "*.*").String(); none != all {
		t.Errorf("%s differs from %s", none, all)
	}
}

func TestUnmatched(t *testing.T) {
	listings := []lcr.Listing{
		{Name: public("jan"), Parents: []lcr.Name{public("events")}},
		{Name: public("gone"), Removed: true},
	}
	got := parse(t, "public.events", "public.Typo", "public.gone", "!public.absent").Unmatched(listings)
	if want := []string{"public.Typo", "public.gone"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTablespaces(t *testing.T) {
	table := lcr.Listing{Name: public("a"), Tablespace: "fast_1"}
	for patterns, want := range map[string]bool{
		"tablespace:fast_1":            true,
		"TableSpace:FAST*":             true,
		`tablespace:"FAST_1"`:          false,
		"tablespace:slow":              false,
		"tablespace:slow public.a":     true,
		"!tablespace:slow":             true,
		"public.a !tablespace:fast_*":  false,
		"tablespace:fast_1 !public.a*": false,
	} {
		set := parse(t, strings.Fields(patterns)...)
		if got := set.Matches(table); got != want || parse(t, set.Patterns()...).Matches(table) != want {
			t.Errorf("%s: got %v", patterns, got)
		}
	}
	if parse(t, "tablespace:*").Matches(lcr.Listing{Name: public("a_view")}) {
		t.Error("a tablespace holds an object that has none")
	}
	for _, malformed := range []string{"tablespace:", "!tablespace:a.b", `tablespace:"a`} {
		if _, err := Parse([]string{malformed}); err == nil {
			t.Errorf("%s is accepted", malformed)
		}
	}
}

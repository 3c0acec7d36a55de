package furniture

import (
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/selection"
)

func name(table string) lcr.Name { return lcr.Name{Schema: "s", Table: table} }

func piece(kind lcr.ObjectKind, key, uses, mentions string) lcr.Piece {
	p := lcr.Piece{Key: key, Kind: kind, Name: name(key), Uses: strings.Fields(uses), Mentions: strings.Fields(mentions)}
	if kind == lcr.ObjectTrigger {
		p.Host = p.Uses[0]
	}
	if kind != lcr.ObjectTable {
		p.Create = []string{"CREATE"}
	}
	return p
}

var pieces = []lcr.Piece{
	piece(lcr.ObjectView, "top", "base", ""),
	piece(lcr.ObjectView, "base", "a", ""),
	piece(lcr.ObjectTable, "a", "needed", ""),
	piece(lcr.ObjectTable, "b", "", ""),
	piece(lcr.ObjectFunction, "needed", "", ""),
	piece(lcr.ObjectFunction, "ping", "", "pong"),
	piece(lcr.ObjectFunction, "pong", "", "ping b"),
	piece(lcr.ObjectTrigger, "fires", "a ping", ""),
}

func chooseBy(t *testing.T, from []lcr.Piece, patterns string, tables map[lcr.Name]Table) Choice {
	t.Helper()
	set, err := selection.Parse(strings.Fields(patterns))
	if err != nil {
		t.Fatal(err)
	}
	return Choose(from, Scope{set, tables})
}

func keys(pieces []*lcr.Piece) string {
	var keys []string
	for _, p := range pieces {
		keys = append(keys, p.Key)
	}
	return strings.Join(keys, " ")
}

func TestChoose(t *testing.T) {
	ours := Table{Created: true}
	both := map[lcr.Name]Table{name("a"): ours, name("b"): ours}
	whole := chooseBy(t, pieces, "s.a s.b s.top", both)
	for _, c := range []struct {
		patterns string
		tables   map[lcr.Name]Table
		want     string
	}{
		{"s.a s.b s.top", both, "base top ping fires pong"},
		{"s.a s.b s.top !s.base", both, "ping fires pong"},
		{"s.a s.top", map[lcr.Name]Table{name("a"): ours}, "base top"},
		{"s.a s.b s.top", map[lcr.Name]Table{name("a"): {}, name("b"): ours}, "base top"},
		{"s.a s.b s.top", map[lcr.Name]Table{name("a"): {Created: true, Changed: true}, name("b"): ours}, ""},
	} {
		for _, from := range [][]lcr.Piece{pieces, whole.Relevant()} {
			if got := keys(chooseBy(t, from, c.patterns, c.tables).Pieces); got != c.want {
				t.Errorf("%s with %v: got %q, want %q", c.patterns, c.tables, got, c.want)
			}
		}
	}
}

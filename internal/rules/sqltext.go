package rules

import (
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
)

// sqlText is a piece of a definition as PostgreSQL prints it, cut into tokens that keep the spaces before
// them. The server prints keywords in capitals, and quotes any name that is not plain lower case.
type sqlText []string

var sqlToken = regexp.MustCompile(`(?s)\s*(?:'(?:[^']|'')*'|"(?:[^"]|"")*"|\w+|::|=>|.)`)

func cut(text string) sqlText { return sqlToken.FindAllString(text, -1) }

func (t sqlText) String() string { return strings.Join(t, "") }

func (t sqlText) at(i int) string {
	if i < 0 || i >= len(t) {
		return ""
	}
	return strings.TrimSpace(t[i])
}

// find returns the place of a token, or the length.
func (t sqlText) find(token string, from int) int {
	for from < len(t) && t.at(from) != token {
		from++
	}
	return min(from, len(t))
}

// set leaves a text that is too short for the target to refuse.
func (t sqlText) set(i int, token string) {
	if i < len(t) {
		t[i] = strings.TrimSuffix(t[i], t.at(i)) + token
	}
}

// name returns the identifier at i, or "" if something else is there.
func (t sqlText) name(i int) string {
	switch token := t.at(i); {
	case len(token) > 1 && token[0] == '"':
		return strings.ReplaceAll(token[1:len(token)-1], `""`, `"`)
	case token != "" && token != "true" && token != "false" && (token[0] == '_' || 'a' <= token[0] && token[0] <= 'z'):
		return token
	}
	return ""
}

// setName replaces the qualified name that starts at i.
func (t sqlText) setName(i int, name lcr.Name) {
	t.set(i, quote(name.Schema))
	t.set(i+2, quote(name.Table))
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// columns returns the places of the identifiers that name columns.
func (t sqlText) columns() (places []int) {
	for i := 0; i < len(t); i++ {
		before, after := t.at(i-1), t.at(i+1)
		switch {
		// Storage parameters, and an operator class's.
		case t.at(i) == "(" && (before == "WITH" || t.name(i-1) != "" && t.follows(i-1) || t.at(i-2) == "." && t.follows(i-3)):
			i = t.find(")", i)
		case t.name(i) == "" || t.follows(i):
		case slices.Contains([]string{"::", ".", "COLLATE", "USING", "TABLESPACE", "NAME", "RETURNING"}, before):
		case after == "(" || after == "." || after == "=>" || before == "(" && t.at(i-2) == "EXTRACT":
		default:
			places = append(places, i)
		}
	}
	return places
}

// follows reports whether the word at i continues what precedes it, as an operator class or the rest of a type's name does.
func (t sqlText) follows(i int) bool {
	if t.at(i-1) != ")" {
		return t.name(i-1) != ""
	}
	open := i - 2
	for open > 0 && t.at(open) != "(" && t.at(open) != ")" {
		open--
	}
	return t.at(open-1) != "OPERATOR"
}

func (t sqlText) mentioned() (columns []string) {
	for _, i := range t.columns() {
		columns = append(columns, t.name(i))
	}
	return columns
}

// rewrite gives the columns in a piece of SQL their names on the target.
func (all fates) rewrite(text string) string {
	t := cut(text)
	for _, i := range t.columns() {
		if rename := all[t.name(i)].rename; rename != nil {
			t.set(i, quote(rename.Text))
		}
	}
	return t.String()
}

// withoutHiddenIncludes takes the dropped and masked columns out of an index's INCLUDE, which the index can do without.
func (all fates) withoutHiddenIncludes(text string) string {
	t := cut(text)
	from := t.find("INCLUDE", 0)
	to := t.find(")", from)
	if to == len(t) || all.hider(t[from:to].mentioned()) == nil {
		return text
	}
	var kept []string
	for _, column := range t[from:to].mentioned() {
		if all[column].hide == nil {
			kept = append(kept, quote(column))
		}
	}
	if kept == nil {
		return t[:from].String() + t[to+1:].String()
	}
	return t[:from+2].String() + strings.Join(kept, ", ") + t[to:].String()
}

// withSequences gives the sequences in a default, as in nextval('s.n'::regclass), their new names.
func withSequences(text string, sequences map[lcr.Name]lcr.Name) string {
	t := cut(text)
	for i := range t {
		if literal := t.at(i); strings.HasPrefix(literal, "'") && t.at(i+2) == "regclass" {
			inner := cut(strings.ReplaceAll(strings.Trim(literal, "'"), "''", "'"))
			if name, moved := sequences[lcr.Name{Schema: inner.name(0), Table: inner.name(2)}]; moved {
				inner.setName(0, name)
				t.set(i, "'"+strings.ReplaceAll(inner.String(), "'", "''")+"'")
			}
		}
	}
	return t.String()
}

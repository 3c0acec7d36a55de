package publish_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/selection"
)

// picker draws from few letters, so that patterns often match. Some have odd cases, or mean something to LIKE or a regular expression.
type picker struct {
	*source
	*rand.Rand
}

var (
	bareLetters = []string{"a", "A", "k", "K", "\u212a", "s", "ſ", "é", "É", "İ", "i", "ς", "Σ", "_", "$", "1"}
	allLetters  = append([]string{".", ":", "%", `\`, "*", `"`, "\n", "(", " "}, bareLetters...)
)

func (p picker) text(letters []string) (text string) {
	for range 1 + p.IntN(2) {
		text += letters[p.IntN(len(letters))]
	}
	return text
}

func (p picker) name() lcr.Name {
	return lcr.Name{Schema: p.text(allLetters), Table: p.text(allLetters)}
}

// part is a pattern's side that is likely to match name, or to miss it narrowly.
func (p picker) part(name string) (part string) {
	for _, r := range name {
		switch letter := string(r); p.IntN(6) {
		case 0, 1:
			part += "*"
		case 2:
			part += bareLetters[p.IntN(len(bareLetters))]
		case 3:
			part += `"` + strings.ReplaceAll(strings.ToUpper(letter), `"`, `""`) + `"*`
		default:
			if !strings.Contains(strings.Join(bareLetters, ""), letter) {
				letter = `"` + strings.ReplaceAll(letter, `"`, `""`) + `"`
			}
			part += strings.ToUpper(letter)
		}
	}
	return part
}

func (p picker) condition(table lcr.Listing, depth int) selection.Condition {
	if depth > 0 && p.IntN(3) == 0 {
		var terms []selection.Condition
		for range p.IntN(3) {
			terms = append(terms, p.condition(table, depth-1))
		}
		return []selection.Condition{selection.Any(terms), selection.All(terms), selection.None(terms)}[p.IntN(3)]
	}
	var patterns []string
	for range 1 + p.IntN(2) {
		name := append([]lcr.Name{table.Name}, table.Parents...)[p.IntN(1+len(table.Parents))]
		pattern := p.part(name.Schema) + "." + p.part(name.Table)
		if p.IntN(5) == 0 {
			pattern = "tablespace:*" + p.part(table.Tablespace)
		}
		patterns = append(patterns, []string{"", "", "!"}[p.IntN(3)]+pattern)
	}
	return p.set(patterns...)
}

func TestSQLAndGoSelectAlike(t *testing.T) {
	onEachVersion(t, func(s *source) {
		s.prepare()
		p, matches := picker{s, rand.New(rand.NewPCG(1, uint64(s.major)))}, 0
		const rounds = 1500
		for range rounds {
			table := lcr.Listing{Name: p.name(), Parents: []lcr.Name{p.name(), p.name()}[:p.IntN(3)], Tablespace: []string{"", p.text(allLetters)}[p.IntN(2)]}
			condition := p.condition(table, 2)
			var holds bool
			s.must(s.conn.QueryRow(s.Context(), "SELECT millrace.condition_holds($1, $2)", condition.Portable(), table).Scan(&holds))
			if holds != condition.Matches(table) {
				s.Fatalf("SQL says %t of %+v and %v", holds, table, condition)
			}
			if holds {
				matches++
			}
		}
		if matches < rounds/4 || matches > rounds*3/4 {
			s.Errorf("%d of %d match", matches, rounds)
		}
	})
}

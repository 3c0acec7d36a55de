package ddl

import (
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

const optionPattern = `(` + identifierPattern + `)='(?:[^']|'')*'`

var (
	viewDefaultPattern = regexp.MustCompile(`^ALTER VIEW ` + qualifiedPattern + ` ALTER COLUMN (` + identifierPattern + `)`)
	viewOptionsPattern = regexp.MustCompile(`^CREATE MATERIALIZED VIEW ` + qualifiedPattern + ` WITH \(((?:` + optionPattern + `(?:, )?)+)\)`)
	viewOptionPattern  = regexp.MustCompile(optionPattern)
	viewIndexPattern   = regexp.MustCompile(`(?s)^CREATE (UNIQUE )?INDEX (` + identifierPattern + `) ON ` + qualifiedPattern + ` (.*)`)
)

func renameViewColumns(applied, present, wanted *lcr.Piece) Evolution {
	return Evolution{Statements: renameMembers(applied, present, wanted, "COLUMN"), Done: func(p *lcr.Piece) { p.Fields = wanted.Fields }}
}

// evolveView replaces a view in place, so that its grants and what rests on it stay.
// The target has rewritten present for any rename of what the view reads.
func evolveView(applied, present, wanted *lcr.Piece) []Evolution {
	steps := []Evolution{renameViewColumns(applied, present, wanted)}
	if slices.EqualFunc(applied.Create, wanted.Create, sameText) {
		return steps
	}
	replace := Evolution{Text: true, Done: func(p *lcr.Piece) { p.Create = wanted.Create }}
	if !slices.Equal(present.Create, wanted.Create) {
		replace.Statements = Replacement(wanted)
		// A replacement keeps the defaults, and leaves each column in its place.
		for _, statement := range present.Create {
			match := viewDefaultPattern.FindStringSubmatch(statement)
			place := slices.IndexFunc(present.Fields, func(m lcr.Member) bool { return match != nil && m.Name == unquote(match[1]) })
			if place >= 0 && place < len(wanted.Fields) {
				replace.Statements = slices.Insert(replace.Statements, 1,
					words("ALTER", designate(wanted), "ALTER COLUMN", session.Identifier(wanted.Fields[place].Name), "DROP DEFAULT"))
			}
		}
	}
	return append(steps, replace)
}

// evolveMaterializedView ignores the query, which no command can change.
func evolveMaterializedView(applied, present, wanted *lcr.Piece) []Evolution {
	var statements []string
	oldNames, old := viewOptions(applied)
	if _, next := viewOptions(wanted); old != next {
		if old != "" {
			statements = append(statements, words("ALTER", designate(wanted), "RESET ("+oldNames+")"))
		}
		if next != "" {
			statements = append(statements, words("ALTER", designate(wanted), "SET ("+next+")"))
		}
	}
	statements = append(statements, reindexView(applied, present, wanted)...)
	if len(statements) > 0 {
		statements = withUsualPath(statements...)
	}
	return []Evolution{
		renameViewColumns(applied, present, wanted),
		{Statements: statements, Done: func(p *lcr.Piece) { p.Create = wanted.Create }},
	}
}

func viewOptions(p *lcr.Piece) (names, settings string) {
	if len(p.Create) == 0 {
		return "", ""
	}
	match := viewOptionsPattern.FindStringSubmatch(p.Create[0])
	if match == nil {
		return "", ""
	}
	var all []string
	for _, option := range viewOptionPattern.FindAllStringSubmatch(match[1], -1) {
		all = append(all, option[1])
	}
	return strings.Join(all, ", "), match[1]
}

func viewIndexes(p *lcr.Piece) (indexes []lcr.Index) {
	for _, statement := range p.Create {
		if match := viewIndexPattern.FindStringSubmatch(statement); match != nil {
			indexes = append(indexes, lcr.Index{Name: unquote(match[2]), Unique: match[1] != "", Definition: match[3]})
		}
	}
	return indexes
}

func reindexView(applied, present, wanted *lcr.Piece) []string {
	old, has, next := viewIndexes(applied), viewIndexes(present), viewIndexes(wanted)
	find := func(indexes []lcr.Index, name string) *lcr.Index {
		if i := slices.IndexFunc(indexes, func(index lcr.Index) bool { return index.Name == name }); i >= 0 {
			return &indexes[i]
		}
		return nil
	}
	alike := func(a, b *lcr.Index) bool { return a != nil && a.Unique == b.Unique && a.Definition == b.Definition }
	// An index reads otherwise after a rename of its column, and is still the same.
	added := slices.DeleteFunc(slices.Clone(next), func(index lcr.Index) bool {
		former, there := find(old, index.Name), find(has, index.Name)
		return alike(former, &index) || alike(there, &index) || former != nil && there != nil && !sameNames(applied.Fields, wanted.Fields)
	})
	var statements []string
	for _, index := range old {
		there := find(has, index.Name)
		if there == nil || find(next, index.Name) != nil && find(added, index.Name) == nil {
			continue
		}
		name := session.Identifier(wanted.Name.Schema, index.Name)
		if i := slices.IndexFunc(added, func(a lcr.Index) bool { return alike(there, &a) && find(has, a.Name) == nil }); i >= 0 {
			statements = append(statements, words("ALTER INDEX", name, "RENAME TO", session.Identifier(added[i].Name)))
			added = slices.Delete(added, i, i+1)
		} else {
			statements = append(statements, "DROP INDEX "+name)
		}
	}
	for _, index := range added {
		statements = append(statements, createIndex(index, session.Table(wanted.Name)))
	}
	return statements
}

package ddl

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

func labelTexts(labels []lcr.Label) (texts []string) {
	for _, l := range labels {
		texts = append(texts, l.Text)
	}
	return texts
}

// inOrder reports whether all of part occur in whole, in that order.
func inOrder(part, whole []string) bool {
	return slices.Equal(part, slices.DeleteFunc(slices.Clone(whole), func(text string) bool { return !slices.Contains(part, text) }))
}

func evolveEnum(applied, present, wanted *lcr.Piece) []Evolution {
	texts, has := labelTexts(wanted.Labels), labelTexts(present.Labels)
	var renames [][2]string
	var kept []string
	lingers := false
	for place, old := range applied.Labels {
		i := slices.IndexFunc(wanted.Labels, func(l lcr.Label) bool { return l.ID == old.ID })
		if old.ID == 0 && len(applied.Labels) == len(wanted.Labels) {
			i = place // A command that adds no label leaves each in its place.
		}
		if i < 0 {
			continue
		}
		if kept = append(kept, texts[i]); old.Text != texts[i] && slices.Contains(has, old.Text) {
			renames = append(renames, [2]string{old.Text, texts[i]})
			lingers = lingers || !slices.Contains(texts, old.Text)
		}
	}
	if !lingers && inOrder(kept, has) {
		renames = nil // Another route has been here.
	}
	for i, text := range has {
		if at := slices.IndexFunc(renames, func(r [2]string) bool { return r[0] == text }); at >= 0 {
			has[i] = renames[at][1]
		}
	}
	return []Evolution{{
		Statements: renameAll(renames, func(from, to string) string {
			return words("ALTER", designate(wanted), "RENAME VALUE", session.Literal(from), "TO", session.Literal(to))
		}),
		Vital: true, Done: func(p *lcr.Piece) { p.Labels = wanted.Labels },
	}, {
		Statements: addLabels(lcr.Object{Schema: wanted.Name.Schema, Name: wanted.Name.Table, Labels: texts}, has),
	}}
}

func memberNumbered(members []lcr.Member, number int32) (lcr.Member, bool) {
	if i := slices.IndexFunc(members, func(m lcr.Member) bool { return m.Number == number }); i >= 0 {
		return members[i], true
	}
	return lcr.Member{}, false
}

func memberNamed(members []lcr.Member, name string) (lcr.Member, bool) {
	if i := slices.IndexFunc(members, func(m lcr.Member) bool { return m.Name == name }); i >= 0 {
		return members[i], true
	}
	return lcr.Member{}, false
}

func sameNames(a, b []lcr.Member) bool {
	return slices.EqualFunc(a, b, func(x, y lcr.Member) bool { return x.Name == y.Name })
}

// renameMembers takes the keyword for a member.
func renameMembers(applied, present, wanted *lcr.Piece, keyword string) []string {
	if !sameNames(applied.Fields, wanted.Fields) && sameNames(present.Fields, wanted.Fields) {
		return nil // Another route has been here.
	}
	var renames [][2]string
	for _, old := range applied.Fields {
		_, has := memberNamed(present.Fields, old.Name)
		if next, kept := memberNumbered(wanted.Fields, old.Number); kept && has && next.Name != old.Name {
			renames = append(renames, [2]string{old.Name, next.Name})
		}
	}
	return renameAll(renames, func(from, to string) string {
		return words("ALTER", designate(wanted), "RENAME", keyword, session.Identifier(from), "TO", session.Identifier(to))
	})
}

func evolveComposite(applied, present, wanted *lcr.Piece) []Evolution {
	arrived := !sameNames(applied.Fields, wanted.Fields) && sameNames(present.Fields, wanted.Fields)
	var statements []string
	change := func(parts ...string) {
		statements = append(statements, words("ALTER", designate(wanted), words(parts...)))
	}
	for _, old := range applied.Fields {
		if _, kept := memberNumbered(wanted.Fields, old.Number); !kept && !arrived {
			change("DROP ATTRIBUTE IF EXISTS", session.Identifier(old.Name))
		}
	}
	statements = append(statements, renameMembers(applied, present, wanted, "ATTRIBUTE")...)
	for _, next := range wanted.Fields {
		old, kept := memberNumbered(applied.Fields, next.Number)
		has, found := memberNamed(present.Fields, old.Name)
		if arrived || !found {
			has, _ = memberNamed(present.Fields, next.Name)
		}
		// A type that was only renamed has its new name in present too.
		if !kept && !arrived {
			change("ADD ATTRIBUTE", session.Identifier(next.Name), next.Type)
		} else if old.Type != next.Type && has.Type != next.Type {
			change("ALTER ATTRIBUTE", session.Identifier(next.Name), "TYPE", next.Type)
		}
	}
	return []Evolution{{Statements: statements, Vital: true, Done: func(p *lcr.Piece) { p.Fields = wanted.Fields }}}
}

// evolveDomain makes a step of each change, since rows that await a reload may break one and must not hold up another.
func evolveDomain(applied, present, wanted *lcr.Piece) (steps []Evolution) {
	if len(applied.Create) == 0 {
		applied = present
	}
	statement := func(parts ...string) string { return words("ALTER", designate(wanted), words(parts...)) }
	step := func(done func(*lcr.Piece), needed bool, statements ...string) {
		if !needed {
			statements = nil
		}
		steps = append(steps, Evolution{Statements: statements, Done: done})
	}
	if applied.Default != wanted.Default {
		action := "DROP DEFAULT"
		if wanted.Default != "" {
			action = "SET DEFAULT " + wanted.Default
		}
		step(func(p *lcr.Piece) { p.Default = wanted.Default }, present.Default != wanted.Default, statement(action))
		steps[0].Text = true
	}
	if applied.NotNull != wanted.NotNull {
		step(func(p *lcr.Piece) { p.NotNull = wanted.NotNull }, present.NotNull != wanted.NotNull,
			statement(when(wanted.NotNull, "SET"), when(!wanted.NotNull, "DROP"), "NOT NULL"))
	}
	// A check that is not valid stays off the target, where it would refuse the old values that a load brings.
	valid := func(p *lcr.Piece) []lcr.Check {
		return slices.DeleteFunc(slices.Clone(p.Checks), func(c lcr.Check) bool { return c.NotValid })
	}
	named := func(name string) func(lcr.Check) bool { return func(c lcr.Check) bool { return c.Name == name } }
	note := func(gone string, come ...lcr.Check) func(*lcr.Piece) {
		return func(p *lcr.Piece) { p.Checks = append(slices.DeleteFunc(slices.Clone(p.Checks), named(gone)), come...) }
	}
	drop := func(c lcr.Check) string { return statement("DROP CONSTRAINT IF EXISTS", session.Identifier(c.Name)) }
	old, next := valid(applied), valid(wanted)
	added := slices.DeleteFunc(slices.Clone(next), func(c lcr.Check) bool { return slices.Contains(old, c) })
	for _, c := range slices.DeleteFunc(old, func(c lcr.Check) bool { return slices.Contains(next, c) }) {
		at := slices.IndexFunc(present.Checks, named(c.Name))
		heir := slices.IndexFunc(added, func(a lcr.Check) bool {
			return at >= 0 && (a.Definition == c.Definition || a.Definition == present.Checks[at].Definition) &&
				(a.Name == c.Name || !slices.ContainsFunc(present.Checks, named(a.Name)))
		})
		if heir < 0 {
			step(note(c.Name), at >= 0, drop(c))
			continue
		}
		step(note(c.Name, added[heir]), added[heir].Name != c.Name,
			statement("RENAME CONSTRAINT", session.Identifier(c.Name), "TO", session.Identifier(added[heir].Name)))
		added = slices.Delete(added, heir, heir+1)
	}
	for _, c := range added {
		step(note(c.Name, c), !slices.Contains(present.Checks, c),
			withUsualPath(drop(c), statement("ADD CONSTRAINT", session.Identifier(c.Name), c.Definition))...)
		steps[len(steps)-1].Text = true
	}
	return steps
}

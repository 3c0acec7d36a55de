package ddl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// The evolve files take an object that is not a table from one version to the next. Pieces are as Named
// leaves them, and statements run with an empty search path. None of them cascades.

// Evolution is one step, whose statements succeed or fail together.
type Evolution struct {
	Statements []string
	// Done notes the step in the version that the target has.
	Done func(applied *lcr.Piece)
	// Vital says that rows would mean something else without it.
	Vital bool
	// Text says that it holds a definition, which may name tables and columns.
	Text bool
}

// noun is what ALTER, DROP and COMMENT call a piece.
func noun(p *lcr.Piece) string {
	switch p.Kind {
	case lcr.ObjectEnum, lcr.ObjectComposite, lcr.ObjectRange:
		return "TYPE"
	case lcr.ObjectFunction:
		return "ROUTINE"
	case lcr.ObjectTriggerState:
		return "TRIGGER"
	}
	return strings.ToUpper(string(p.Kind))
}

func designate(p *lcr.Piece) string {
	name := session.Table(p.Name)
	switch p.Kind {
	case lcr.ObjectSchema:
		name = session.Identifier(p.Name.Schema)
	case lcr.ObjectExtension:
		name = session.Identifier(p.Arguments)
	case lcr.ObjectFunction:
		name += "(" + p.Arguments + ")"
	case lcr.ObjectTrigger, lcr.ObjectTriggerState:
		name = session.Identifier(p.Arguments) + " ON " + name
	}
	return noun(p) + " " + name
}

// likeParent gives a partition's trigger the state of its parent's.
const likeParent = `BEGIN EXECUTE coalesce((
	SELECT format('ALTER TABLE ONLY %%s %%s TRIGGER %%I', t.tgrelid::regclass, CASE above.tgenabled WHEN 'D' THEN 'DISABLE' ELSE 'ENABLE' END, t.tgname)
	FROM pg_trigger t JOIN pg_trigger above ON above.oid = t.tgparentid WHERE t.tgrelid = to_regclass(%s) AND t.tgname = %s), ''); END`

// DropPiece returns the statement that removes a piece.
func DropPiece(p *lcr.Piece) string {
	if p.Kind == lcr.ObjectTriggerState {
		return do(fmt.Sprintf(likeParent, session.Literal(session.Table(p.Name)), session.Literal(p.Arguments)))
	}
	return "DROP " + designate(p)
}

// Aside returns a piece under a name that nothing else wants.
func Aside(p *lcr.Piece, local uint32) *lcr.Piece {
	const longestName = 63
	aside := *p
	own, suffix := ownName(&aside), fmt.Sprint("_former_", local)
	*own = strings.ToValidUTF8((*own)[:min(len(*own), longestName-len(suffix))], "") + suffix
	return &aside
}

func ownName(p *lcr.Piece) *string {
	switch p.Kind {
	case lcr.ObjectSchema:
		return &p.Name.Schema
	case lcr.ObjectTrigger, lcr.ObjectTriggerState, lcr.ObjectExtension:
		return &p.Arguments
	}
	return &p.Name.Table
}

// MovePiece returns the statements that give a piece the name and the schema of to.
func MovePiece(p, to *lcr.Piece, local uint32) (statements []string) {
	if p.Kind == lcr.ObjectTriggerState {
		return nil // It takes its parent's name.
	}
	at := *p
	rename := func(like *lcr.Piece) {
		statements = append(statements, words("ALTER", designate(&at), "RENAME TO", session.Identifier(*ownName(like))))
		*ownName(&at) = *ownName(like)
	}
	if p.Kind != lcr.ObjectSchema && p.Kind != lcr.ObjectTrigger && p.Name.Schema != to.Name.Schema {
		if *ownName(p) != *ownName(to) {
			rename(Aside(p, local)) // Either name may be taken in the other schema.
		}
		statements = append(statements, words("ALTER", designate(&at), "SET SCHEMA", session.Identifier(to.Name.Schema)))
		at.Name.Schema = to.Name.Schema
	}
	if *ownName(&at) != *ownName(to) {
		rename(to)
	}
	return statements
}

// NeedsPresent reports whether Evolve looks at what the target has.
func NeedsPresent(applied, wanted *lcr.Piece) bool {
	switch wanted.Kind {
	case lcr.ObjectEnum, lcr.ObjectComposite, lcr.ObjectDomain, lcr.ObjectView, lcr.ObjectMaterializedView:
		return !slices.Equal(applied.Create, wanted.Create) || !slices.Equal(applied.Labels, wanted.Labels) ||
			!slices.Equal(applied.Fields, wanted.Fields) || !slices.Equal(applied.Checks, wanted.Checks)
	}
	return false
}

// Evolve returns the steps from the applied version of a piece to the wanted one, which has the same name by now.
// It changes only what differs between the two, and of that only what is not so in present already.
func Evolve(applied, present, wanted *lcr.Piece) (steps []Evolution) {
	if len(wanted.Create) == 0 {
		return nil
	}
	if NeedsPresent(applied, wanted) {
		steps = map[lcr.ObjectKind]func(applied, present, wanted *lcr.Piece) []Evolution{
			lcr.ObjectEnum: evolveEnum, lcr.ObjectComposite: evolveComposite, lcr.ObjectDomain: evolveDomain,
			lcr.ObjectView: evolveView, lcr.ObjectMaterializedView: evolveMaterializedView,
		}[wanted.Kind](applied, present, wanted)
	}
	switch wanted.Kind {
	case lcr.ObjectSequence:
		if applied.Host != "" && wanted.Host == "" {
			steps = append(steps, Evolution{Statements: []string{ownSequence(wanted.Name, "NONE")}})
		}
		if applied.Options != wanted.Options {
			steps = append(steps, Evolution{Statements: alterSequence(wanted)})
		}
	case lcr.ObjectFunction, lcr.ObjectTrigger, lcr.ObjectTriggerState:
		steps = redefine(applied, wanted)
	case lcr.ObjectSearchConfig:
		steps = remap(applied, wanted)
	}
	if len(wanted.Restrict) > len(applied.Restrict) {
		steps = append(steps, Evolution{Statements: wanted.Restrict, Done: func(p *lcr.Piece) { p.Restrict = wanted.Restrict }})
	}
	return steps
}

// alterSequence restarts a sequence whose value lies outside its new limits, until the source's value comes.
func alterSequence(p *lcr.Piece) []string {
	statement := words("ALTER", designate(p), p.Options)
	return []string{do("BEGIN EXECUTE " + session.Literal(statement) +
		"; EXCEPTION WHEN invalid_parameter_value THEN EXECUTE " + session.Literal(statement+" RESTART") + "; END")}
}

const qualifiedPattern = `(?:` + identifierPattern + `)(?:\.(?:` + identifierPattern + `))?`

// ownNamePattern finds the name that a statement gives to what it creates.
var ownNamePattern = regexp.MustCompile(`^(CREATE [A-Z ]*?(?:FUNCTION|PROCEDURE|AGGREGATE|VIEW|TRIGGER)) ` + qualifiedPattern)

// sameText compares two definitions whatever they call their object.
func sameText(a, b string) bool {
	return ownNamePattern.ReplaceAllString(a, "$1") == ownNamePattern.ReplaceAllString(b, "$1")
}

func orReplace(create string) string {
	if rest, found := strings.CutPrefix(create, "CREATE "); found && !strings.HasPrefix(rest, "OR REPLACE ") {
		return "CREATE OR REPLACE " + rest
	}
	return create
}

// Replacement returns the statements that define a routine, a view or a trigger anew, in place.
func Replacement(p *lcr.Piece) []string {
	return slices.Concat([]string{orReplace(p.Create[0])}, p.Create[1:], p.Restrict)
}

func redefine(applied, wanted *lcr.Piece) []Evolution {
	if slices.EqualFunc(applied.Create, wanted.Create, sameText) {
		return nil
	}
	step := Evolution{Statements: Replacement(wanted), Text: true, Done: func(p *lcr.Piece) { p.Create = wanted.Create }}
	sameDefinition := len(applied.Create) > 0 && sameText(applied.Create[0], wanted.Create[0])
	// A constraint trigger cannot be replaced, so only a name in its text can have changed.
	if wanted.Kind == lcr.ObjectTrigger && (sameDefinition || strings.HasPrefix(wanted.Create[0], "CREATE CONSTRAINT ")) {
		step.Statements = wanted.Create[1:]
		if len(wanted.Create) == 1 && len(applied.Create) != 1 {
			step.Statements = []string{alter(wanted.Name, "ENABLE TRIGGER "+session.Identifier(wanted.Arguments))}
		}
	}
	return []Evolution{step}
}

var mappingPattern = regexp.MustCompile(`^ALTER TEXT SEARCH CONFIGURATION ` + qualifiedPattern + ` ADD MAPPING FOR (` + identifierPattern + `) (.*)`)

// remap follows a text search configuration, by which generated columns may be computed.
func remap(applied, wanted *lcr.Piece) []Evolution {
	step := Evolution{Text: true, Done: func(p *lcr.Piece) { p.Create = wanted.Create }}
	mappings := func(p *lcr.Piece) (tokens, all []string) {
		for _, statement := range p.Create {
			if match := mappingPattern.FindStringSubmatch(statement); match != nil {
				tokens, all = append(tokens, match[1]), append(all, match[1]+" "+match[2])
			}
		}
		return tokens, all
	}
	oldTokens, old := mappings(applied)
	newTokens, next := mappings(wanted)
	if slices.Equal(old, next) {
		return nil
	}
	step.Statements = append([]string{
		words("ALTER", designate(wanted), "DROP MAPPING IF EXISTS FOR", strings.Join(slices.Concat(oldTokens, newTokens), ", ")),
	}, wanted.Create[1:]...)
	return []Evolution{step}
}

// renameAll passes through spare names if one name is both given up and taken.
func renameAll(renames [][2]string, statement func(from, to string) string) (statements []string) {
	var second []string
	for i, r := range renames {
		if slices.ContainsFunc(renames, func(other [2]string) bool { return other[0] == r[1] }) {
			spare := fmt.Sprint("millrace_spare_", i)
			r[1], second = spare, append(second, statement(spare, r[1]))
		}
		statements = append(statements, statement(r[0], r[1]))
	}
	return append(statements, second...)
}

// withUsualPath is for a statement that calls functions, which may rely on the search path.
func withUsualPath(statements ...string) []string {
	return slices.Concat([]string{"SET LOCAL search_path TO DEFAULT"}, statements, []string{"SET LOCAL search_path = ''"})
}

// FillPiece returns the statements that populate a materialized view.
func FillPiece(p *lcr.Piece) []string { return withUsualPath("REFRESH " + designate(p)) }

// ProvideSchemaOf returns a statement that creates a piece's schema if it is missing. IF NOT EXISTS would need the right to create one either way.
func ProvideSchemaOf(p *lcr.Piece) string {
	schema := session.Identifier(p.Name.Schema)
	return do("BEGIN IF to_regnamespace(" + session.Literal(schema) + ") IS NULL THEN CREATE SCHEMA " + schema + "; END IF; END")
}

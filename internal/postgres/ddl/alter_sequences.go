package ddl

import (
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// isIdentity is false for a partition's column that draws on its root's sequence.
func isIdentity(c lcr.Column) bool { return c.Identity != "" && c.Sequence != lcr.Name{} }

func isSerial(c lcr.Column) bool { return c.Identity == "" && c.Sequence != lcr.Name{} }

// ownsAsBefore reports whether a serial column keeps its sequence throughout.
func (r *reshaping) ownsAsBefore(c pair[lcr.Column]) bool {
	return isSerial(c.old) && isSerial(c.next) && c.old.Sequence == c.next.Sequence && r.old.Name.Schema == r.next.Name.Schema
}

// released lists the sequences that their serial columns give up.
func (r *reshaping) released() []lcr.Name {
	var sequences []lcr.Name
	for _, old := range serialColumns(r.old) {
		if !slices.ContainsFunc(r.columns.kept, func(c pair[lcr.Column]) bool { return c.old.Name == old.Name && r.ownsAsBefore(c) }) {
			sequences = append(sequences, old.Sequence)
		}
	}
	return sequences
}

// releaseSequences keeps sequences from going along with a dropped column or a moved table.
func (r *reshaping) releaseSequences() []string {
	var statements []string
	for _, sequence := range r.released() {
		statements = append(statements, ownSequence(sequence, "NONE"))
	}
	return statements
}

// replaceSequences drops the sequences that nothing uses any more, and makes
// those whose names an identity column held when ProvideNeeds ran.
func (r *reshaping) replaceSequences() []string {
	needed := map[lcr.Name][]string{}
	for _, object := range r.next.Needs {
		if object.Kind == lcr.ObjectSequence {
			needed[lcr.Name{Schema: object.Schema, Table: object.Name}] = object.Statements
		}
	}
	var statements []string
	for _, sequence := range r.released() {
		if _, ok := needed[sequence]; !ok {
			statements = append(statements, tolerate("DROP SEQUENCE IF EXISTS "+session.Table(sequence), "dependent_objects_still_exist"))
		}
	}
	for _, c := range r.old.Columns {
		if isIdentity(c) && !slices.ContainsFunc(r.next.Columns, func(n lcr.Column) bool { return isIdentity(n) && n.Sequence == c.Sequence }) {
			for _, create := range needed[c.Sequence] {
				statements = append(statements, tolerate(create, "duplicate_table"))
			}
		}
	}
	return statements
}

func (r *reshaping) settleSequences() []string {
	var statements []string
	for _, c := range r.bareColumns() {
		switch {
		case isSerial(c.next) && !r.ownsAsBefore(c):
			statements = append(statements, ownSequence(c.next.Sequence, session.Identifier(r.next.Name.Schema, r.next.Name.Table, c.next.Name)))
		case isSerial(c.next) && c.old.SequenceOptions != c.next.SequenceOptions:
			// The widest type has room for any limits.
			statements = append(statements, words("ALTER SEQUENCE", session.Table(c.next.Sequence), "AS bigint", sequenceOptions(c.next)))
		case isIdentity(c.next) && isIdentity(c.old):
			statements = append(statements, r.changeIdentity(c)...)
		case isIdentity(c.next) && c.old.Name != "":
			statements = append(statements, r.alter(onColumn(c.next, "ADD", identityClause(c.next))))
		}
	}
	return statements
}

func (r *reshaping) changeIdentity(c pair[lcr.Column]) []string {
	var statements []string
	// The sequence has followed its table to the new schema.
	sequence := func(c lcr.Column) string { return session.Identifier(r.next.Name.Schema, c.Sequence.Table) }
	if c.old.Sequence.Table != c.next.Sequence.Table {
		statements = append(statements, words("ALTER SEQUENCE IF EXISTS", sequence(c.old), "RENAME TO", session.Identifier(c.next.Sequence.Table)))
	}
	if c.old.SequenceOptions != c.next.SequenceOptions {
		statements = append(statements, words("ALTER SEQUENCE", sequence(c.next), sequenceOptions(c.next)))
	}
	if c.old.Identity != c.next.Identity {
		statements = append(statements, r.alter(onColumn(c.next, "SET GENERATED", strings.ToUpper(string(c.next.Identity)))))
	}
	return statements
}

func sequenceOptions(c lcr.Column) string {
	return words(c.SequenceOptions, when(!strings.HasSuffix(c.SequenceOptions, "CYCLE"), "NO CYCLE"))
}

package ddl

import (
	"fmt"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// ownStorageScript stands in for SET STORAGE DEFAULT, which PostgreSQL 15 lacks.
const ownStorageScript = `BEGIN EXECUTE %s || (
	SELECT CASE typstorage WHEN 'p' THEN ' PLAIN' WHEN 'm' THEN ' MAIN' WHEN 'e' THEN ' EXTERNAL' ELSE ' EXTENDED' END
	FROM pg_type WHERE oid = %s::regtype); END`

func onColumn(c lcr.Column, action ...string) string {
	return words("ALTER COLUMN", session.Identifier(c.Name), words(action...))
}

func (r *reshaping) dropColumns() []string {
	if r.inherited {
		return nil
	}
	var generated, plain []string
	for _, c := range r.columns.kept {
		if c.old.Generated && !c.next.Generated {
			drop := r.alter(onColumn(c.old, "DROP EXPRESSION IF EXISTS"))
			generated = append(generated, r.repeatable(drop, "undefined_column"))
		}
	}
	for _, c := range r.columns.dropped {
		drop := r.alter("DROP COLUMN", when(r.shared(), "IF EXISTS"), session.Identifier(c.Name))
		if c.Generated {
			generated = append(generated, drop) // It holds the columns that it reads in place.
		} else {
			plain = append(plain, drop)
		}
	}
	return append(generated, plain...)
}

// repeatable tolerates the conditions where another level or a sibling may have done the work.
func (r *reshaping) repeatable(statement string, conditions ...string) string {
	if r.shared() || r.inherited {
		return tolerate(statement, conditions...)
	}
	return statement
}

func (r *reshaping) renameColumns() []string {
	if r.inherited {
		return nil
	}
	return r.columns.renames(columnName, func(_ lcr.Column, from, to string) string {
		return r.repeatable(r.alter("RENAME COLUMN", session.Identifier(from), "TO", session.Identifier(to)), "undefined_column")
	})
}

// loosenColumns removes what has gone from the kept columns, or would hinder a change of type.
func (r *reshaping) loosenColumns() []string {
	var statements []string
	for _, c := range r.columns.kept {
		if isIdentity(c.old) && !isIdentity(c.next) {
			statements = append(statements, r.alter(onColumn(c.next, "DROP IDENTITY")))
		}
		if c.old.Default != "" && (c.old.Default != c.next.Default || isRetyped(c)) {
			statements = append(statements, r.alterOnly(onColumn(c.next, "DROP DEFAULT")))
		}
		if c.old.NotNull && !c.next.NotNull {
			statements = append(statements, r.alter(onColumn(c.next, "DROP NOT NULL")))
		}
	}
	return statements
}

func (r *reshaping) retypeColumns() []string {
	var actions []string
	for _, c := range r.columns.kept {
		if r.inherited || !isRetyped(c) {
			continue
		}
		value := "NULL"
		if r.shared() {
			value = session.Identifier(c.next.Name) + "::" + c.next.Type // Siblings keep their rows until their turn.
		}
		actions = append(actions, onColumn(c.next, "TYPE", c.next.Type, when(c.next.Collation != "", "COLLATE", c.next.Collation), "USING", value))
	}
	// Together, since a constraint may compare two of them.
	return alterAll(r.next.Name, actions)
}

func (r *reshaping) addColumns() []string {
	if r.inherited {
		return nil
	}
	var plain, generated []string
	for _, c := range r.columns.added {
		c.NotNull = false // left to settleColumns and requireValues
		add := r.alter("ADD COLUMN", when(r.shared(), "IF NOT EXISTS"), columnDefinition(c))
		if c.Generated {
			generated = append(generated, add)
		} else {
			plain = append(plain, add)
		}
	}
	return append(plain, generated...)
}

// bareColumns pairs each new column with what the earlier steps have left of it.
func (r *reshaping) bareColumns() []pair[lcr.Column] {
	columns := slices.Clone(r.columns.kept)
	for i, c := range columns {
		if isRetyped(c) {
			columns[i].old.Default, columns[i].old.Storage, columns[i].old.Compression = "", "", ""
		}
	}
	for _, c := range r.columns.added {
		columns = append(columns, pair[lcr.Column]{next: c})
	}
	return columns
}

func (r *reshaping) settleColumns() []string {
	var statements []string
	for _, c := range r.bareColumns() {
		set := func(setting ...string) string { return r.alterOnly(onColumn(c.next, "SET", words(setting...))) }
		if c.next.NotNull && !c.old.NotNull && !r.shared() {
			statements = append(statements, set("NOT NULL"))
		}
		if c.next.Default != c.old.Default && c.next.Default != "" {
			statements = append(statements, set("DEFAULT", c.next.Default))
		}
		if c.next.Compression != c.old.Compression {
			statements = append(statements, set("COMPRESSION", c.next.Compression, when(c.next.Compression == "", "DEFAULT")))
		}
		switch c.next.Storage {
		case c.old.Storage:
		case "":
			statements = append(statements, do(fmt.Sprintf(ownStorageScript, session.Literal(set("STORAGE")), session.Literal(c.next.Type))))
		default:
			statements = append(statements, set("STORAGE", c.next.Storage))
		}
	}
	return statements
}

// requireValues sets an ancestor's NOT NULL, which may succeed only for the last of its partitions.
func (r *reshaping) requireValues() []string {
	var statements []string
	for _, c := range r.bareColumns() {
		if c.next.NotNull && !c.old.NotNull && r.shared() {
			statements = append(statements, tolerate(r.alter(onColumn(c.next, "SET NOT NULL")), "not_null_violation"))
		}
	}
	return statements
}

package ddl

import (
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// IndexStatements build a loaded table's indexes. They may run at the same
// time, on separate connections.
func IndexStatements(table *lcr.Table) []string {
	var statements []string
	for _, index := range table.Indexes {
		// A partitioned table's constraint cannot adopt an index, and builds its own.
		if table.PartitionKey != "" && slices.ContainsFunc(table.Constraints, func(c lcr.Constraint) bool { return backs(index, c) }) {
			continue
		}
		statements = append(statements, createIndex(index, session.Table(table.Name)))
	}
	return statements
}

func createIndex(index lcr.Index, on string) string {
	return words("CREATE", when(index.Unique, "UNIQUE"), "INDEX", session.Identifier(index.Name), "ON", on, index.Definition)
}

// FinishStatements add the constraints that had to wait for the rows and the
// indexes. They run in order, in one transaction.
func FinishStatements(table *lcr.Table) []string {
	var statements []string
	for _, c := range table.Constraints {
		if c.Kind == lcr.ConstraintForeignKey || holdsDuringLoad(c) {
			continue
		}
		if table.PartitionKey == "" && slices.ContainsFunc(table.Indexes, func(index lcr.Index) bool { return backs(index, c) }) {
			c.Definition = words(strings.ToUpper(string(c.Kind)), "USING INDEX", session.Identifier(c.Name),
				when(c.Deferrable, "DEFERRABLE"), when(c.Deferred, "INITIALLY DEFERRED"))
		}
		statements = append(statements, alter(table.Name, addConstraint(c)))
	}
	for _, index := range table.Indexes {
		if index.Identity {
			statements = append(statements, alter(table.Name, "REPLICA IDENTITY USING INDEX "+session.Identifier(index.Name)))
		}
	}
	return statements
}

func backs(index lcr.Index, c lcr.Constraint) bool {
	return index.Name == c.Name && (c.Kind == lcr.ConstraintPrimaryKey || c.Kind == lcr.ConstraintUnique)
}

// holdsDuringLoad reports whether every row meets c by itself.
func holdsDuringLoad(c lcr.Constraint) bool { return c.Kind == lcr.ConstraintCheck && !c.NotValid }

// createTable makes the bare columns. Defaults and checks are left to
// completeTable, since they may call a function that uses the table.
func createTable(table *lcr.Table) string {
	return words("CREATE TABLE", session.Table(table.Name), columnList(table.Columns),
		when(table.PartitionKey != "", "PARTITION BY", table.PartitionKey),
		when(len(table.Options) > 0, "WITH ("+strings.Join(table.Options, ", ")+")"))
}

// completeTable makes a bare table ready for its rows.
func completeTable(table *lcr.Table) []string {
	var actions []string
	for _, column := range table.Columns {
		for _, setting := range [][2]string{{"DEFAULT", column.Default}, {"STORAGE", column.Storage}, {"COMPRESSION", column.Compression}} {
			if setting[1] != "" {
				actions = append(actions, words("ALTER COLUMN", session.Identifier(column.Name), "SET", setting[0], setting[1]))
			}
		}
	}
	for _, c := range table.Constraints {
		if holdsDuringLoad(c) {
			actions = append(actions, addConstraint(c))
		}
	}
	if logsFullRows(table) {
		actions = append(actions, "REPLICA IDENTITY FULL")
	}
	statements := alterAll(table.Name, actions)
	for _, column := range serialColumns(table) {
		statements = append(statements, ownSequence(column.Sequence, session.Identifier(table.Name.Schema, table.Name.Table, column.Name)))
	}
	for _, column := range table.Columns {
		statements = append(statements, completeIdentity(column)...)
	}
	return statements
}

// logsFullRows reports whether the target's table has REPLICA IDENTITY FULL.
// With a key, FULL is mostly Millrace's own doing and would only swell the
// target's log. Without one, a target that is published in turn needs it.
func logsFullRows(table *lcr.Table) bool { return table.FullOldRows && len(table.Key) == 0 }

// serialColumns are those that own a sequence which exists apart from them.
func serialColumns(table *lcr.Table) []lcr.Column {
	return slices.DeleteFunc(slices.Clone(table.Columns), func(column lcr.Column) bool { return !isSerial(column) })
}

func ownSequence(sequence lcr.Name, owner string) string {
	return words("ALTER SEQUENCE IF EXISTS", session.Table(sequence), "OWNED BY", owner)
}

func createComposite(object *lcr.Object) string {
	return words("CREATE TYPE", session.Identifier(object.Schema, object.Name), "AS", columnList(object.Fields))
}

func columnList(columns []lcr.Column) string {
	definitions := make([]string, len(columns))
	for i, c := range columns {
		definitions[i] = columnDefinition(c)
	}
	return "(" + strings.Join(definitions, ", ") + ")"
}

func columnDefinition(c lcr.Column) string {
	return words(session.Identifier(c.Name), c.Type,
		when(c.Collation != "", "COLLATE", c.Collation),
		when(c.NotNull, when(c.NotNullName != "", "CONSTRAINT", session.Identifier(c.NotNullName)), "NOT NULL"),
		when(c.Generated, "GENERATED ALWAYS AS ("+c.Expression+")", when(c.Virtual, "VIRTUAL"), when(!c.Virtual, "STORED")),
		when(isIdentity(c), identityClause(c)))
}

func identityClause(c lcr.Column) string {
	return words("GENERATED", strings.ToUpper(string(c.Identity)), "AS IDENTITY (SEQUENCE NAME", session.Table(c.Sequence),
		when(!hasOwnType(c), c.SequenceOptions)+")")
}

// hasOwnType reports whether an identity's sequence is not of its column's type, as after CREATE TABLE ... LIKE.
func hasOwnType(c lcr.Column) bool {
	return isIdentity(c) && strings.HasPrefix(c.SequenceOptions, "AS ")
}

// completeIdentity sets what identityClause cannot.
func completeIdentity(c lcr.Column) []string {
	if !hasOwnType(c) {
		return nil
	}
	return []string{words("ALTER SEQUENCE", session.Table(c.Sequence), c.SequenceOptions, "RESTART")}
}

func addConstraint(c lcr.Constraint) string {
	return words("ADD CONSTRAINT", session.Identifier(c.Name), c.Definition, when(c.NotValid, "NOT VALID"))
}

func alter(table lcr.Name, action string) string {
	return words("ALTER TABLE", session.Table(table), action)
}

// alterAll returns one statement for all the actions, or none.
func alterAll(table lcr.Name, actions []string) []string {
	if len(actions) == 0 {
		return nil
	}
	return []string{alter(table, strings.Join(actions, ", "))}
}

// words joins the parts that are not empty.
func words(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

func when(condition bool, parts ...string) string {
	if !condition {
		return ""
	}
	return words(parts...)
}

package ddl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// Only the target knows which other tables rest on a table. These scripts lift
// such links, and note how to put them back in a setting of the transaction.
const (
	lifted = `coalesce(nullif(current_setting('millrace.lifted', true), ''), '{}')::text[]`

	// liftScript takes a query for pairs of statements.
	liftScript = `DECLARE lift text; put_back text; BEGIN
	FOR lift, put_back IN %s LOOP
		EXECUTE lift;
		PERFORM set_config('millrace.lifted', (` + lifted + ` || put_back)::text, true);
	END LOOP; END`

	childrenQuery = `SELECT format('ALTER TABLE %%s NO INHERIT %%s', inhrelid::regclass, inhparent::regclass),
		format('ALTER TABLE %%s INHERIT %%s', inhrelid::regclass, inhparent::regclass)
	FROM pg_inherits WHERE inhparent = %s::regclass`

	incomingKeysQuery = `SELECT format('ALTER TABLE %%s DROP CONSTRAINT %%I', conrelid::regclass, conname),
		format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s', conrelid::regclass, conname, pg_get_constraintdef(oid))
	FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 AND confrelid = %s::regclass AND (
		conindid IN (SELECT oid FROM pg_class WHERE relname = ANY (%s)) OR
		confkey && ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = confrelid AND attname = ANY (%s)))`

	// isReplicatedKey tests whether put_back adds one of the source's keys to a table that Millrace made.
	isReplicatedKey = `EXISTS (SELECT FROM millrace.tables t,
		LATERAL (SELECT t.relation::regclass UNION SELECT pg_partition_ancestors(t.relation::regclass)) holder(name),
		jsonb_path_query(t.definition::jsonb, 'strict $.**.constraints[*].name', silent => true) key(name)
		WHERE t.created AND starts_with(put_back, format('ALTER TABLE %s ADD CONSTRAINT %I ', holder.name, key.name #>> '{}')))`

	// The other table may be waiting for its own reload, after which Link completes the link.
	// Link knows nothing of a user's foreign key, so that one must go back now.
	putBackScript = `DECLARE put_back text; BEGIN
	FOREACH put_back IN ARRAY ` + lifted + ` LOOP
		BEGIN
			BEGIN
				EXECUTE put_back;
			EXCEPTION WHEN foreign_key_violation THEN
				EXECUTE put_back || ' NOT VALID';
			END;
		EXCEPTION WHEN datatype_mismatch OR collation_mismatch OR invalid_foreign_key OR undefined_column OR wrong_object_type THEN
			IF put_back LIKE '% FOREIGN KEY (%' THEN
				IF NOT ` + isReplicatedKey + ` THEN RAISE; END IF;
			END IF;
		END;
	END LOOP;
	PERFORM set_config('millrace.lifted', '', true); END`
)

func (r *reshaping) lifts() bool {
	return r.affectsHeirs() || len(r.liftForeignKeys())+len(r.liftFromDropped()) > 0
}

// affectsHeirs reports whether the change is one that inheritance would pass down, or forbid in a child.
func (r *reshaping) affectsHeirs() bool {
	isCheck := func(p part) bool { return p.isConstraint() && !p.hasIndex() && !p.isForeignKey() }
	return !r.shared() && !r.inherited && (len(r.columns.dropped)+len(r.columns.added) > 0 ||
		slices.ContainsFunc(r.columns.kept, func(c pair[lcr.Column]) bool {
			return isRetyped(c) || c.old.Name != c.next.Name || c.old.NotNull != c.next.NotNull || c.old.Generated != c.next.Generated
		}) ||
		slices.ContainsFunc(slices.Concat(r.parts.dropped, r.parts.added), isCheck) ||
		slices.ContainsFunc(r.parts.kept, func(p pair[part]) bool { return isCheck(p.old) && p.old.name != p.next.name }))
}

// disinherit lets the table change apart from its parents and children, which each have their own turn.
func (r *reshaping) disinherit() []string {
	var statements []string
	for _, parent := range r.old.Inherits {
		if r.affectsHeirs() || !slices.Contains(r.next.Inherits, parent) {
			statements = append(statements, tolerate(r.alter("NO INHERIT", session.Table(parent)), "undefined_table"))
		}
	}
	if r.affectsHeirs() {
		statements = append(statements, lift(childrenQuery, r.next.Name))
	}
	return statements
}

// liftForeignKeys lifts other tables' foreign keys from an index that goes, and from
// a column whose change of type would test them while the table is empty.
func (r *reshaping) liftForeignKeys() []string {
	var indexes, columns []string
	for _, p := range r.parts.dropped {
		if p.index.Unique {
			indexes = append(indexes, session.Literal(p.name))
		}
	}
	for _, c := range r.columns.kept {
		if isRetyped(c) {
			columns = append(columns, session.Literal(c.next.Name))
		}
	}
	return r.liftIncoming(indexes, columns)
}

// liftFromDropped lifts other tables' foreign keys from the columns that go.
func (r *reshaping) liftFromDropped() []string {
	var columns []string
	for _, c := range r.columns.dropped {
		columns = append(columns, session.Literal(c.Name))
	}
	return r.liftIncoming(nil, columns)
}

func (r *reshaping) liftIncoming(indexes, columns []string) []string {
	if len(indexes)+len(columns) == 0 {
		return nil
	}
	array := func(names []string) string { return "ARRAY[" + strings.Join(names, ", ") + "]::name[]" }
	return []string{lift(incomingKeysQuery, r.next.Name, array(indexes), array(columns))}
}

func lift(query string, table lcr.Name, args ...any) string {
	return do(fmt.Sprintf(liftScript, fmt.Sprintf(query, append([]any{session.Literal(session.Table(table))}, args...)...)))
}

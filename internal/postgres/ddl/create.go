package ddl

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

// Create makes an empty table that is ready for COPY of its Written columns, or a whole
// partitioned table, after whatever it needs that the target lacks. What exists is left
// alone, but the table itself must not exist. conn must be in a transaction.
func Create(ctx context.Context, conn *pgx.Conn, table *lcr.Table) error {
	b := builder{conn: conn}
	if err := b.findExisting(ctx, table); err != nil {
		return fmt.Errorf("look for what %s needs: %w", table.Name, err)
	}
	for _, ancestor := range slices.Backward(table.Ancestors) {
		if b.existing[keyOf(asObject(ancestor.Name))] {
			continue
		}
		if err := b.build(ctx, &ancestor); err != nil {
			return err
		}
	}
	return b.build(ctx, table)
}

// objectKey is what an object shares with its counterpart in another database.
type objectKey struct {
	kind                    lcr.ObjectKind
	schema, name, arguments string
}

func keyOf(object lcr.Object) objectKey {
	switch object.Kind {
	case lcr.ObjectEnum, lcr.ObjectDomain, lcr.ObjectComposite, lcr.ObjectRange:
		object.Kind = lcr.ObjectType // A user may have put one kind in another's place.
	}
	return objectKey{object.Kind, object.Schema, object.Name, object.Arguments}
}

func asObject(table lcr.Name) lcr.Object {
	return lcr.Object{Kind: lcr.ObjectTable, Schema: table.Schema, Name: table.Table}
}

// builder creates things on a target, and knows which are there.
type builder struct {
	conn     *pgx.Conn
	existing map[objectKey]bool
}

func (b *builder) findExisting(ctx context.Context, table *lcr.Table) error {
	var names []string
	for _, t := range lineage(table) {
		names = append(names, t.Name.Table)
		for _, object := range t.Needs {
			names = append(names, object.Name)
		}
	}
	b.existing = map[objectKey]bool{}
	var o lcr.Object
	return eachRow(ctx, b.conn, existingQuery, []any{names}, []any{&o.Kind, &o.Schema, &o.Name, &o.Arguments}, func() {
		b.existing[keyOf(o)] = true
	})
}

// build creates one table with its needs.
func (b *builder) build(ctx context.Context, table *lcr.Table) error {
	self := asObject(table.Name)
	if err := b.provide(ctx, table, false); err != nil {
		return err
	}
	if err := run(ctx, b.conn, createTable(table)); err != nil {
		return explain(err, self, table.Name)
	}
	b.existing[keyOf(self)] = true
	if err := b.provide(ctx, table, true); err != nil {
		return err
	}
	statements := completeTable(table)
	if table.PartitionKey != "" {
		// Nothing is attached to it yet, so its indexes cost nothing.
		statements = slices.Concat(statements, IndexStatements(table), FinishStatements(table))
	}
	return explain(run(ctx, b.conn, statements...), self, table.Name)
}

// provide creates the table's missing needs: the late ones, or the others.
func (b *builder) provide(ctx context.Context, table *lcr.Table, late bool) error {
	for _, object := range table.Needs {
		if object.Late != late || b.existing[keyOf(object)] {
			continue
		}
		if len(object.Statements) == 0 {
			if object.Guessed {
				continue
			}
			return retry.Stopf("%s needs the %s, which the target lacks and Millrace cannot create along with it: "+
				"create that on the target, or leave %[1]s out of the route", table.Name, label(object))
		}
		statements := object.Statements
		if object.Kind == lcr.ObjectFunction {
			// Its text may mention what comes later.
			statements = append([]string{"SET LOCAL check_function_bodies = off"}, statements...)
		}
		var refusal, err error
		if object.Guessed {
			refusal, err = attempt(ctx, b.conn, statements...)
		} else {
			err = run(ctx, b.conn, statements...)
		}
		if err != nil {
			return explain(err, object, table.Name)
		}
		b.existing[keyOf(object)] = refusal == nil
	}
	return nil
}

// explain adds to a failure to create an object, for the sake of table, what the user can do.
func explain(err error, object lcr.Object, table lcr.Name) error {
	if err == nil {
		return nil
	}
	what := label(object)
	if object.Kind != lcr.ObjectTable {
		what += ", which " + table.String() + " needs,"
	}
	if !isRefusal(err) {
		return fmt.Errorf("create the %s on the target: %w", what, err)
	}
	remedy := "create it there by hand"
	switch state := session.State(err); {
	case state == pgerrcode.InsufficientPrivilege && object.Kind == lcr.ObjectExtension:
		remedy = "have a superuser run " + object.Statements[0] + " there"
	case state == pgerrcode.InsufficientPrivilege:
		remedy = "grant the target's role CREATE on the database and the schema"
	case state == pgerrcode.DuplicateTable, state == pgerrcode.DuplicateObject:
		remedy = "rename or drop what has that name there"
	case object.Kind == lcr.ObjectExtension:
		remedy = "install the extension's files on the target's server"
	}
	return retry.Stopf("cannot create the %s on the target: %w; %s, or leave %s out of the route", what, err, remedy, table)
}

// label names an object in a message.
func label(object lcr.Object) string {
	name := session.Identifier(object.Name)
	if object.Schema != "" {
		name = lcr.Name{Schema: object.Schema, Table: object.Name}.String()
	}
	return string(object.Kind) + " " + name
}

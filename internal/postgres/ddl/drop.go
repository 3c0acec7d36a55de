package ddl

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

var severQuery = query("sever")

// Sever parts tables from the others: from their parents and partitions, from the route's
// children, and from the route's foreign keys in either direction. What joins two of them stays.
func Sever(ctx context.Context, conn *pgx.Conn, estate Estate, tables []OID) error {
	l := lifter{conn: conn, estate: estate}
	found, err := l.find(ctx, severQuery, tables)
	if err != nil {
		return err
	}
	for _, link := range slices.Backward(found) {
		if users, err := l.isUsers(ctx, link); err != nil {
			return err
		} else if users && link.Table != 0 {
			continue
		}
		refusal, err := attempt(ctx, conn, link.Lift)
		if err == nil && session.State(refusal) == pgerrcode.ForeignKeyViolation {
			err = detachReferenced(ctx, lifter{conn: conn, estate: estate}, link)
		} else if err == nil && refusal != nil {
			err = link.inTheWay(refusal)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// detachReferenced takes a partition from under the foreign keys that refer to its root, whose rows may be out of date.
func detachReferenced(ctx context.Context, l lifter, link lifted) error {
	if err := l.liftForeignKeys(ctx, link.Root, nil, nil); err != nil {
		return err
	}
	if err := run(ctx, l.conn, link.Lift); err != nil {
		return err
	}
	return l.putBack(ctx)
}

// Drop removes tables, with the route's objects that rest on them. Anything of the user's that does is a final error.
// The sequences that they own go too, unless spared or in use.
func Drop(ctx context.Context, conn *pgx.Conn, estate Estate, tables []OID, spareSequences bool) error {
	found, err := readPresent(ctx, conn, tables)
	if err != nil || len(found) == 0 {
		return err
	}
	var names, loosen []string
	var sequences []lcr.Name
	for _, id := range slices.Sorted(maps.Keys(found)) {
		names = append(names, session.Table(found[id].Name))
		for _, c := range serialColumns(&found[id].Table) {
			sequences, loosen = append(sequences, c.Sequence), append(loosen, ownSequence(c.Sequence, "NONE"))
		}
	}
	if err := run(ctx, conn, loosen...); err != nil {
		return err
	}
	statement := "DROP TABLE " + strings.Join(names, ", ")
	refusal, err := attempt(ctx, conn, statement)
	if err == nil && refusal != nil {
		err = dropFromUnder(ctx, &lifter{conn: conn, estate: estate}, found, statement)
	}
	for _, sequence := range sequences {
		if err == nil && !spareSequences {
			_, err = attempt(ctx, conn, "DROP SEQUENCE "+session.Table(sequence))
		}
	}
	return err
}

// dropFromUnder lifts what rests on the tables, and lets the attempt to put it back tell whose it is.
func dropFromUnder(ctx context.Context, l *lifter, tables map[OID]*present, statement string) error {
	for id, table := range tables {
		if err := l.liftForeignKeys(ctx, id, nil, nil); err != nil {
			return err
		}
		// A function that takes the table's rows, and that the table calls, holds it in place and is held by it.
		for _, strip := range expressionsOf(&table.Table) {
			if _, err := attempt(ctx, l.conn, strip); err != nil {
				return err
			}
		}
	}
	if err := l.liftDependents(ctx, slices.Collect(maps.Keys(tables)), nil); err != nil {
		return err
	}
	if err := run(ctx, l.conn, statement); err != nil {
		return err
	}
	return l.putBack(ctx)
}

// expressionsOf returns the statements that drop whatever of a table may call a function.
func expressionsOf(table *lcr.Table) (statements []string) {
	for _, p := range partsOf(table, nil) {
		if !p.isForeignKey() {
			statements = append(statements, dropPart(table.Name, p))
		}
	}
	for _, c := range table.Columns {
		if c.Default != "" {
			statements = append(statements, alter(table.Name, onColumn(column{live: c}, "DROP DEFAULT")))
		}
	}
	return statements
}

package ddl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

var (
	statementsQuery = query("piece_statements")
	shapesQuery     = query("piece_shapes")
	commentsQuery   = query("piece_comments")
)

// ReadComments adds to each piece the comments on it and on its parts. It locks nothing.
func (o *Outline) ReadComments(ctx context.Context, conn *pgx.Conn) error {
	var (
		at      address
		comment lcr.Comment
	)
	return readingError(eachRow(ctx, conn, commentsQuery, nil, []any{&at.catalog, &at.id, &comment.On, &comment.Column, &comment.Text}, func() {
		if p := o.piece(at); p != nil && p.Kind != lcr.ObjectExtension {
			p.Comments = append(p.Comments, comment)
		}
	}))
}

// Define adds the statements to some of the outline's pieces. It locks the tables that views and triggers read.
func (o *Outline) Define(ctx context.Context, conn *pgx.Conn, pieces []*lcr.Piece) error {
	wanted := map[*lcr.Piece]bool{}
	for _, p := range pieces {
		wanted[p] = true
	}
	var catalogs, ids []uint32
	objects := map[address]*lcr.Object{}
	for i, at := range o.addresses {
		if wanted[&o.Pieces[i]] {
			catalogs, ids = append(catalogs, at.catalog), append(ids, at.id)
			if c := o.graph.objects[at]; c != nil {
				objects[at] = &c.Object
			}
		}
	}
	if len(ids) == 0 {
		return nil
	}
	if err := readDefinitions(ctx, conn, objects); err != nil {
		return readingError(err)
	}
	for at, object := range objects {
		o.Pieces[o.at[at]].Create = object.Statements
	}
	var shape []byte
	var of address
	rows, _ := conn.Query(ctx, shapesQuery, catalogs, ids)
	if _, err := pgx.ForEachRow(rows, []any{&of.catalog, &of.id, &shape}, func() error { return json.Unmarshal(shape, &o.Pieces[o.at[of]]) }); err != nil {
		return readingError(err)
	}
	var (
		at         address
		statements []*string
		fill       string
	)
	return readingError(eachRow(ctx, conn, statementsQuery, []any{catalogs, ids}, []any{&at.catalog, &at.id, &statements, &fill}, func() {
		// What was dropped after the snapshot prints as null.
		if p := &o.Pieces[o.at[at]]; !slices.Contains(statements, nil) {
			for _, statement := range statements {
				p.Create = append(p.Create, *statement)
			}
			p.Fill = fill
		}
	}))
}

// readingError leaves off the state of a fault that a concurrent schema change causes, so that the caller tries again.
func readingError(err error) error {
	if err == nil {
		return nil
	}
	if state := session.State(err); state == stateInternalError || state == "42P01" {
		err = errors.New(err.Error())
	}
	return fmt.Errorf("read the source's views, functions and triggers: %w", err)
}

// Existing returns the keys of those pieces that a target has, and maybe others.
func Existing(ctx context.Context, conn *pgx.Conn, pieces []lcr.Piece) (map[string]bool, error) {
	// An extension's piece is named after its schema, so all of them are asked for.
	var names []string
	if err := conn.QueryRow(ctx, "SELECT array_agg(extname::text) FROM pg_extension").Scan(&names); err != nil {
		return nil, err
	}
	for _, p := range pieces {
		names = append(names, cmp.Or(p.Name.Table, p.Name.Schema))
	}
	exists := map[string]bool{}
	var o lcr.Object
	err := eachRow(ctx, conn, existingQuery, []any{names}, []any{&o.Kind, &o.Schema, &o.Name, &o.Arguments}, func() {
		exists[keyOf(o).String()] = true
	})
	if err != nil {
		return nil, err
	}
	var table lcr.Name
	return exists, eachRow(ctx, conn, triggersQuery, nil, []any{nil, nil, nil, &table.Schema, &table.Table, &o.Name, nil, nil}, func() {
		exists[triggerKey(lcr.ObjectTrigger, table, o.Name)] = true
	})
}

// DrawnOn returns the sequence that a column's default uses, if that is exactly one.
func DrawnOn(table *lcr.Table, column *lcr.Column) (sequence lcr.Object, found bool) {
	var drawn []lcr.Object
	names := mentions(strings.ReplaceAll(column.Default, "''", "'"))
	for _, object := range table.Needs {
		if object.Kind == lcr.ObjectSequence && slices.Contains(names, mention{schema: object.Schema, name: object.Name}) {
			drawn = append(drawn, object)
		}
	}
	if len(drawn) != 1 {
		return sequence, false
	}
	return drawn[0], true
}

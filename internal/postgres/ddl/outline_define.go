package ddl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// ReadComments adds to each piece the comments on it and on its parts. It locks nothing.
func (o *Outline) ReadComments(ctx context.Context, conn *pgx.Conn) error {
	return readingError(o.readComments(liveCatalog(ctx, conn)))
}

func (o *Outline) readComments(c catalog) error {
	entries, err := read[lcr.Comment](c, "piece_comments", nil)
	for _, e := range entries {
		if p := o.piece(e.at); p != nil && p.Kind != lcr.ObjectExtension {
			p.Comments = append(p.Comments, e.item)
		}
	}
	return err
}

// Define adds to some of the outline's pieces their statements and what compares them.
// It locks the tables that views and triggers read.
func (o *Outline) Define(ctx context.Context, conn *pgx.Conn, pieces []*lcr.Piece) error {
	return readingError(o.define(liveCatalog(ctx, conn), pieces))
}

func (o *Outline) define(c catalog, pieces []*lcr.Piece) error {
	chosen := map[*lcr.Piece]bool{}
	for _, p := range pieces {
		chosen[p] = true
	}
	wanted, objects := map[address]*lcr.Piece{}, map[address]*lcr.Object{}
	for i, at := range o.addresses {
		if chosen[&o.Pieces[i]] {
			wanted[at] = &o.Pieces[i]
			if object := o.graph.objects[at]; object != nil {
				objects[at] = &object.Object
			}
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	if err := readDefinitions(c, objects); err != nil {
		return err
	}
	for at, object := range objects {
		wanted[at].Create = object.Statements
	}
	about := slices.Collect(maps.Keys(wanted))
	shapes, err := read[lcr.Piece](c, "piece_shapes", about)
	if err != nil {
		return err
	}
	for _, e := range shapes {
		if p, s := wanted[e.at], e.item; p != nil {
			p.Labels, p.Fields, p.Checks, p.Default, p.NotNull, p.Options = s.Labels, s.Fields, s.Checks, s.Default, s.NotNull, s.Options
		}
	}
	statements, err := read[lcr.Piece](c, "piece_statements", about)
	for _, e := range statements {
		// What was dropped after the snapshot prints as null.
		if p := wanted[e.at]; p != nil && !slices.Contains(e.item.Create, "") {
			p.Create, p.Fill = append(p.Create, e.item.Create...), e.item.Fill
		}
	}
	return err
}

// readingError leaves off the state of a fault that a concurrent schema change causes, so that the caller tries again.
func readingError(err error) error {
	if err == nil {
		return nil
	}
	if state := session.State(err); state == pgerrcode.InternalError || state == pgerrcode.UndefinedTable {
		err = errors.New(err.Error())
	}
	return fmt.Errorf("read the source's views, functions and triggers: %w", err)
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

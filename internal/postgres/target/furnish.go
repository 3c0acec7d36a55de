package target

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/furniture"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

var furnishTables = []stateTable{
	{"furniture", `
	route     text PRIMARY KEY,
	furniture jsonb NOT NULL DEFAULT '{}',      -- as of the latest load
	ledger    jsonb NOT NULL DEFAULT '{}',      -- which objects were made, found or dropped
	patterns  text[],                           -- the route's, as of the latest join
	furnished regclass[] NOT NULL DEFAULT '{}'`},
	{"sequence_values", `
	route        text,
	sequence_id  bigint,                        -- at the source, as are the next three
	name         jsonb NOT NULL,
	table_id     bigint NOT NULL,
	column_id    int NOT NULL,
	last_value   bigint NOT NULL,
	is_called    boolean NOT NULL,
	revision     bigint NOT NULL,
	PRIMARY KEY (route, sequence_id)`},
	{"sequence_links", `
	route     text,
	source_id bigint,                           -- a sequence at the source, or the table whose column owns it
	column_id int,                              -- 0 for a sequence
	follower  regclass,
	tables    bigint[] NOT NULL,                -- it follows while the route has one of these; 0 stands for any
	revision  bigint NOT NULL DEFAULT 0,        -- of the value that it was last set to
	refused   boolean NOT NULL DEFAULT false,
	PRIMARY KEY (route, source_id, column_id, follower)`},
}

// Remember implements apply.Session. It comes before Provide, to tell the user's objects from those that a table brings.
func (w *writer) Remember(ctx context.Context, latest *lcr.Furniture) error {
	if err := w.exec(ctx, lockCatalog); err != nil {
		return err
	}
	ledger := furniture.Ledger{}
	err := w.conn.QueryRow(ctx, "SELECT ledger FROM millrace.furniture WHERE route = $1", w.route()).Scan(&ledger)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	exists, err := ddl.Existing(ctx, w.conn, latest.Pieces)
	if err != nil {
		return fmt.Errorf("look for the target's objects: %w", err)
	}
	ledger.Survey(latest.Pieces, exists)
	return w.exec(ctx, `INSERT INTO millrace.furniture VALUES ($1, $2, $3)
		ON CONFLICT (route) DO UPDATE SET (furniture, ledger) = ($2, $3)`, w.route(), latest, ledger)
}

// counterpart is one of a route's tables, or a partitioned table above it, at both ends.
type counterpart struct {
	source, target *lcr.Table // target is nil if rules have done away with it
	leaf           *apply.Table
}

func counterparts(tables []*apply.Table) (all []counterpart) {
	for _, table := range tables {
		all = append(all, counterpart{table.Definition, table.Shape, table})
		for i := range table.Definition.Ancestors {
			above := counterpart{source: &table.Definition.Ancestors[i], leaf: table}
			if at := slices.IndexFunc(table.Shape.Ancestors, func(t lcr.Table) bool { return t.ID == above.source.ID }); at >= 0 {
				above.target = &table.Shape.Ancestors[at]
			}
			all = append(all, above)
		}
	}
	return all
}

// columnNumbered returns the name that a table has for the source's column of that number.
func columnNumbered(table *lcr.Table, number int32) (name string, found bool) {
	at := slices.IndexFunc(table.Columns, func(c lcr.Column) bool { return c.Number == number })
	if at < 0 {
		return "", false
	}
	return table.Columns[at].Name, true
}

// furnishing is one call of Furnish.
type furnishing struct {
	*writer
	tables    []counterpart
	latest    lcr.Furniture
	ledger    furniture.Ledger
	furnished []lcr.Name // on the target
}

// Furnish implements apply.Session.
func (w *writer) Furnish(ctx context.Context, job apply.Furnishing) error {
	if err := w.exec(ctx, lockCatalog); err != nil {
		return err
	}
	f := &furnishing{writer: w, tables: counterparts(job.Tables), ledger: furniture.Ledger{}}
	err := w.conn.QueryRow(ctx, `
		INSERT INTO millrace.furniture (route, patterns) VALUES ($1, $2) ON CONFLICT (route) DO UPDATE SET patterns = $2
		RETURNING furniture, ledger, (SELECT json_agg(json_build_object('schema', nspname, 'table', relname))
			FROM unnest(furnished) id JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace)`,
		w.route(), job.Selection.Patterns()).Scan(&f.latest, &f.ledger, &f.furnished)
	if err != nil {
		return err
	}
	choice := furniture.Choose(f.latest.Pieces, f.scope(job.Selection))
	if job.Objects {
		if err := f.place(ctx, &choice); err != nil {
			return fmt.Errorf("create views, functions and triggers: %w", err)
		}
	}
	if err := w.relink(ctx, f.latest.Sequences, sequenceLinks(f.tables, choice.Pieces), job.Selection); err != nil {
		return fmt.Errorf("find the target's sequences: %w", err)
	}
	return w.setSequences(ctx)
}

func (f *furnishing) scope(selection furniture.Selection) furniture.Scope {
	furnished, found := map[lcr.Name]bool{}, map[lcr.Name]bool{}
	for _, name := range f.furnished {
		furnished[name] = true
	}
	for _, p := range f.latest.Pieces {
		if p.Kind == lcr.ObjectTable {
			found[p.Name] = f.ledger[p.Key] == furniture.Found
		}
	}
	scope := furniture.Scope{Selection: selection, Tables: map[lcr.Name]furniture.Table{}}
	for _, t := range f.tables {
		if t.target == nil {
			scope.Add(t.source.Name, furniture.Table{Changed: true})
			continue
		}
		usersParent := t.source != t.leaf.Definition && found[t.target.Name]
		scope.Add(t.source.Name, furniture.Table{
			Created: t.leaf.Created && !usersParent, Changed: furniture.Differ(t.source, t.target), Fresh: !furnished[t.target.Name],
		})
	}
	return scope
}

func (f *furnishing) save(ctx context.Context) error {
	var names []string
	for _, t := range f.tables {
		if t.target != nil {
			names = append(names, session.Table(t.target.Name))
		}
	}
	// A table that is being reloaded is not among the names, and stays furnished.
	return f.exec(ctx, `UPDATE millrace.furniture SET ledger = $2, furnished = ARRAY(
			SELECT oid::regclass FROM pg_class WHERE oid IN (SELECT unnest(furnished) UNION SELECT to_regclass(unnest($3::text[]))))
		WHERE route = $1`, f.route(), f.ledger, names)
}

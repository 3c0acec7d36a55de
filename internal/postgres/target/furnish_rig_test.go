package target

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/furniture"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/sandbox"
	"github.com/millrace-db/millrace/internal/selection"
)

var furnishedDatabases atomic.Int64

// furnishingRig plays the source's triggers and the main stream for one route. It copies no rows.
type furnishingRig struct {
	*testing.T
	ctx            context.Context
	log            *bytes.Buffer
	source, target *pgx.Conn
	model          *pgx.Conn // takes the source's commands, on the target's version
	w              *writer
	job            apply.Furnishing
	tables         map[lcr.TableID]*apply.Table
	known          sourceState
	lsn            offsets.LSN
	// terse leaves out of a revision what changes only because a schema, a table or a trigger is renamed.
	terse bool
}

type sourceState struct {
	pieces []lcr.Piece
	tables []lcr.Table
	at     offsets.LSN
}

func newFurnishingRig(t *testing.T, from, to *sandbox.Postgres, patterns ...string) *furnishingRig {
	r := &furnishingRig{T: t, log: new(bytes.Buffer), tables: map[lcr.TableID]*apply.Table{}, job: apply.Furnishing{Objects: true}}
	r.ctx = zerolog.New(r.log).Level(zerolog.WarnLevel).WithContext(t.Context())
	database := func(server *sandbox.Postgres) (string, *pgx.Conn) {
		url, err := server.CreateDatabase(r.ctx, fmt.Sprint("furnished", furnishedDatabases.Add(1)))
		r.must(err)
		conn, err := session.Connect(r.ctx, url)
		r.must(err)
		t.Cleanup(func() { session.Close(conn) })
		return url, conn
	}
	var url string
	_, r.source = database(from)
	url, r.target = database(to)
	if r.model = r.source; from != to {
		_, r.model = database(to)
	}
	var err error
	r.job.Selection, err = selection.Parse(patterns)
	r.must(err)
	r.open(&Target{URL: url, Site: "replica", Pipeline: "shop", From: "prod"})
	return r
}

func (r *furnishingRig) open(target *Target) {
	conn, err := target.connect(r.ctx, writing)
	r.must(err)
	r.Cleanup(func() { session.Close(conn) })
	r.must(target.register(r.ctx, conn))
	r.w = newWriter(target, conn)
}

func (r *furnishingRig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v\n%s", err, r.log)
	}
}

func (r *furnishingRig) on(conn *pgx.Conn, script string) {
	r.Helper()
	if _, err := conn.Exec(r.ctx, script); err != nil {
		r.Fatalf("%s: %v\n%s", script, err, r.log)
	}
}

func (r *furnishingRig) expect(query, want string) {
	r.Helper()
	var got string
	r.must(r.target.QueryRow(r.ctx, "SELECT coalesce(("+query+")::text, '')").Scan(&got))
	if got != want {
		r.Fatalf("%s gives %q, want %q\n%s", query, got, want, r.log)
	}
}

func (r *furnishingRig) read(conn *pgx.Conn) (state sourceState) {
	r.must(pgx.BeginFunc(r.ctx, conn, func(tx pgx.Tx) error {
		r.on(conn, "SET LOCAL search_path = ''")
		outline, err := ddl.ReadOutline(r.ctx, conn)
		r.must(err)
		var all []*lcr.Piece
		var ids []lcr.TableID
		for i := range outline.Pieces {
			if all = append(all, &outline.Pieces[i]); all[i].Kind == lcr.ObjectTable {
				ids = append(ids, lcr.TableID(all[i].ID))
			}
		}
		r.must(cmp.Or(outline.ReadComments(r.ctx, conn), outline.Define(r.ctx, conn, all)))
		state.pieces, state.at = outline.Pieces, r.lsn
		if conn == r.source {
			state.tables, err = ddl.Describe(r.ctx, tx, ids)
		}
		return err
	}))
	return state
}

// unannounced changes the source without a revision.
func (r *furnishingRig) unannounced(script string) {
	r.Helper()
	if r.on(r.source, script); r.model != r.source {
		r.on(r.model, script)
	}
	r.lsn.Low += 10
}

func (r *furnishingRig) furnishing() apply.Furnishing {
	job := r.job
	for _, id := range slices.Sorted(maps.Keys(r.tables)) {
		if r.tables[id].Phase != apply.Waiting {
			job.Tables = append(job.Tables, r.tables[id])
		}
	}
	return job
}

func (r *furnishingRig) commit() { r.must(r.w.Commit(r.ctx, nil, false)) }

// load brings the source's present state, with its new tables and those that await a load.
func (r *furnishingRig) load() {
	r.Helper()
	r.known = r.read(r.source)
	r.loadAsOf(r.known)
}

func (r *furnishingRig) loadAsOf(state sourceState) {
	r.Helper()
	var listings []lcr.Listing
	var loaded []*apply.Table
	for i := range state.tables {
		definition := &state.tables[i]
		listing := lcr.Listing{ID: definition.ID, Name: definition.Name}
		if !r.job.Selection.Matches(listing) {
			continue
		}
		if listings = append(listings, listing); r.tables[listing.ID] == nil {
			r.tables[listing.ID] = &apply.Table{Listing: listing, Phase: apply.Waiting}
		}
		if table := r.tables[listing.ID]; table.Phase == apply.Waiting {
			table.Incoming, loaded = apply.Form{Definition: definition, Shape: definition}, append(loaded, table)
		}
	}
	r.must(r.w.Save(r.ctx, loaded...))
	choice := furniture.Choose(state.pieces, furniture.Foreseen(selection.Set{}, listings, nil))
	r.must(r.w.Remember(r.ctx, &lcr.Furniture{Pieces: choice.Relevant()}, state.at))
	r.commit()
	for _, table := range loaded {
		r.must(r.w.Provide(r.ctx, table, true))
		r.commit()
		for _, step := range r.w.Indexing(table) {
			r.must(step(r.ctx, r.w))
		}
		table.Phase = apply.CatchingUp
		r.must(cmp.Or(r.w.Finish(r.ctx, table), r.w.Save(r.ctx, table)))
		r.commit()
	}
	job := r.furnishing()
	r.must(r.w.Link(r.ctx, job.Tables, loaded))
	r.must(r.w.Furnish(r.ctx, job))
	for _, table := range loaded {
		table.Phase, table.Filled = apply.Streaming, true
	}
	r.must(r.w.Save(r.ctx, loaded...))
	r.commit()
}

// follow takes commands as one transaction. One that begins with = is also run on the
// target, as ReviseTables would. One that begins with ! leaves its tables awaiting a load.
func (r *furnishingRig) follow(commands ...string) {
	r.Helper()
	r.must(r.try(commands...))
}

func (r *furnishingRig) try(commands ...string) error {
	r.Helper()
	at := r.lsn
	for _, command := range commands {
		statement := strings.TrimLeft(command, "=!")
		r.unannounced(statement)
		revision := r.difference(r.read(r.source), statement)
		if _, err := r.w.ReviseObjects(r.ctx, revision, at, r.furnishing()); err != nil {
			r.on(r.w.conn, "ROLLBACK")
			return err
		}
		if command[0] == '=' {
			r.on(r.w.conn, statement)
		}
		for _, id := range revision.Dropped {
			delete(r.tables, id)
			r.on(r.w.conn, fmt.Sprint("DELETE FROM millrace.tables WHERE table_id = ", id))
		}
		for _, revised := range revision.Tables {
			table := cmp.Or(r.tables[revised.Listing.ID], &apply.Table{Phase: apply.Streaming, Created: true, Filled: true})
			r.tables[revised.Listing.ID], table.Listing = table, revised.Listing
			if command[0] == '!' || table.Phase == apply.Waiting {
				table.Phase = apply.Waiting
				r.must(r.w.Save(r.ctx, table))
			} else {
				table.Form = apply.Form{Definition: &revised.Definition, Shape: &revised.Definition}
				r.must(r.w.saveWhole(r.ctx, table))
			}
		}
	}
	err := r.w.Furnish(r.ctx, r.furnishing())
	r.commit()
	return err
}

func (r *furnishingRig) difference(now sourceState, statement string) *lcr.Revision {
	before, revision := r.known, new(lcr.Revision)
	r.known = now
	var changed []string
	onlyNames := r.terse && (strings.HasPrefix(statement, "ALTER SCHEMA") || strings.HasPrefix(statement, "ALTER TABLE") && strings.Contains(statement, "RENAME"))
	for _, p := range now.pieces {
		has := func(tables []lcr.Table) lcr.Table {
			if i := slices.IndexFunc(tables, func(t lcr.Table) bool { return int64(t.ID) == p.ID }); i >= 0 {
				return tables[i]
			}
			return lcr.Table{}
		}
		table := has(now.tables)
		if slices.ContainsFunc(before.pieces, func(old lcr.Piece) bool { return reflect.DeepEqual(old, p) }) && reflect.DeepEqual(has(before.tables), table) ||
			onlyNames && p.Kind != lcr.ObjectSchema && p.Kind != lcr.ObjectTable ||
			r.terse && p.Kind == lcr.ObjectTriggerState && strings.HasPrefix(statement, "ALTER TRIGGER") {
			continue
		}
		changed = append(changed, p.Key)
		revised := lcr.RevisedTable{Listing: lcr.Listing{ID: table.ID, Name: table.Name}, Definition: table}
		if p.Kind == lcr.ObjectTable && table.ID == 0 {
			revision.Parents = append(revision.Parents, lcr.RevisedTable{Listing: lcr.Listing{ID: lcr.TableID(p.ID)}})
		} else if !reflect.DeepEqual(has(before.tables), table) && r.job.Selection.Matches(revised.Listing) {
			revision.Tables = append(revision.Tables, revised)
		}
	}
	for ; len(changed) > 0; changed = changed[1:] {
		keyed := func(p lcr.Piece) bool { return p.Key == changed[0] }
		if i := slices.IndexFunc(now.pieces, keyed); i >= 0 && !slices.ContainsFunc(revision.Pieces, keyed) {
			revision.Pieces, changed = append(revision.Pieces, now.pieces[i]), slices.Concat(changed, now.pieces[i].Uses, now.pieces[i].Mentions)
		}
	}
	for _, old := range before.pieces {
		switch {
		case slices.ContainsFunc(now.pieces, func(p lcr.Piece) bool { return p.ID == old.ID }):
		case old.Kind == lcr.ObjectTable:
			revision.Dropped = append(revision.Dropped, lcr.TableID(old.ID))
		default:
			revision.DroppedPieces = append(revision.DroppedPieces, old.ID)
		}
	}
	return revision
}

// described has a line for each piece, without what differs between equal databases.
func (r *furnishingRig) described(state sourceState) (lines []string) {
	for _, p := range state.pieces {
		var comments []string
		for _, c := range p.Comments {
			comments = append(comments, c.On+"="+c.Text)
		}
		slices.Sort(comments)
		lines = append(lines, fmt.Sprintf("%s %q %q %s %s %q", p.Key, p.Host, p.Create, p.Fill, p.Restrict, comments))
	}
	return lines
}

// requireEqual also requires that nothing was warned of.
func (r *furnishingRig) requireEqual(after string) {
	r.Helper()
	want, got := r.described(r.known), r.described(r.read(r.target))
	if r.model != r.source {
		want = r.described(r.read(r.model))
	}
	only := func(a, b []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(a), func(line string) bool { return slices.Contains(b, line) }), "\n")
	}
	if !slices.Equal(got, want) || r.log.Len() > 0 {
		r.Fatalf("after %s the target lacks\n%s\nand has\n%s\n%s", after, only(want, got), only(got, want), r.log)
	}
}

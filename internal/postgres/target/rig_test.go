package target

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/sandbox"
)

var (
	servers   = map[int]*sandbox.Postgres{}
	databases atomic.Int64
)

func TestMain(m *testing.M) { os.Exit(sandbox.RunWithServers(m, servers)) }

// rig stands in for apply: it loads a source's tables, and turns each of its commands into a job.
type rig struct {
	*testing.T
	from, to       int
	source, target *pgx.Conn // the target's is the user's
	reader         *pgx.Conn // of the source, with qualified names
	w              *writer
	tables         map[lcr.TableID]*apply.Table
	seen           map[lcr.TableID]sighting
	refusals       []error
	history        []string
}

// sighting is a table or a partitioned table of the source after a command.
type sighting struct {
	definition *lcr.Table
	file       uint32
}

// eachPair runs a test from 15 to 15 and from 18 to 18, and from 15 to 18 too if asked.
func eachPair(t *testing.T, across bool, test func(*rig)) {
	pairs := [][2]int{{15, 15}, {18, 18}}
	if across {
		pairs = append(pairs, [2]int{15, 18})
	}
	for _, pair := range sandbox.Versions(t, pairs) {
		t.Run(fmt.Sprint(pair[0], " to ", pair[1]), func(t *testing.T) {
			t.Parallel()
			test(newRig(t, pair[0], pair[1]))
		})
	}
}

func newRig(t *testing.T, from, to int) *rig {
	r := &rig{T: t, from: from, to: to, tables: map[lcr.TableID]*apply.Table{}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("after:\n" + strings.Join(r.history, ";\n"))
		}
	})
	source, target := r.newDatabase(from), r.newDatabase(to)
	r.source, r.reader, r.target = r.connect(source), r.connect(source, session.Qualified), r.connect(target)
	r.w = newWriter(&Target{URL: target, Site: "replica", Pipeline: "shop", From: "prod"}, r.connect(target, writing))
	r.exec(r.source, "CREATE SCHEMA millrace; "+ddl.FactsFunction)
	r.must(r.w.register(r.Context(), r.w.conn))
	return r
}

func (r *rig) newDatabase(major int) string {
	url, err := servers[major].CreateDatabase(r.Context(), fmt.Sprint("rig", databases.Add(1)))
	r.must(err)
	return url
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) connect(url string, settings ...session.Settings) *pgx.Conn {
	conn, err := session.Connect(r.Context(), url, settings...)
	r.must(err)
	r.Cleanup(func() { session.Close(conn) })
	return conn
}

func (r *rig) exec(conn *pgx.Conn, statement string) {
	r.Helper()
	if _, err := conn.Exec(r.Context(), statement); err != nil {
		r.Fatalf("%s: %v", statement, err)
	}
}

func (r *rig) value(conn *pgx.Conn, query string) (value string) {
	r.Helper()
	r.must(conn.QueryRow(r.Context(), "SELECT coalesce(("+query+")::text, '')", pgx.QueryExecModeExec).Scan(&value))
	return value
}

func (r *rig) expect(query, want string) {
	r.Helper()
	if got := r.value(r.target, query); got != want {
		r.Errorf("%s gives %q, want %q", query, got, want)
	}
}

func (r *rig) commit() {
	r.Helper()
	r.must(r.w.Commit(r.Context(), nil, false))
}

const usersTables = `FROM pg_class WHERE relkind IN ('r', 'p') AND oid >= 16384 AND relnamespace::regnamespace::text NOT IN ('millrace', 'own')`

func (r *rig) look() map[lcr.TableID]sighting {
	var ids []lcr.TableID
	var files []uint32
	r.must(r.reader.QueryRow(r.Context(), "SELECT array_agg(oid::int8), array_agg(relfilenode) "+usersTables).Scan(&ids, &files))
	var encoded []byte
	const query = "SELECT millrace.facts(array_fill('pg_class'::regclass::oid, ARRAY[cardinality($1::int8[])]), $1::int8[]::oid[])::text"
	r.must(r.reader.QueryRow(r.Context(), query, append(ids, 0)).Scan(&encoded))
	facts, err := ddl.ParseFacts(encoded)
	r.must(err)
	definitions := facts.Tables
	seen := map[lcr.TableID]sighting{}
	for i, table := range definitions {
		seen[table.ID] = sighting{&definitions[i], files[slices.Index(ids, table.ID)]}
	}
	return seen
}

// start loads what a script makes on the source.
func (r *rig) start(script string) {
	r.Helper()
	r.exec(r.source, script)
	r.seen = r.look()
	for id, s := range r.seen {
		if s.definition.PartitionKey == "" {
			r.tables[id] = &apply.Table{Listing: lcr.Listing{ID: id, Name: s.definition.Name}, Phase: apply.Waiting}
		}
	}
	r.load()
}

func (r *rig) where(keep func(*apply.Table) bool) (tables []*apply.Table) {
	for _, id := range slices.Sorted(maps.Keys(r.tables)) {
		if keep(r.tables[id]) {
			tables = append(tables, r.tables[id])
		}
	}
	return tables
}

func isStreaming(table *apply.Table) bool { return table.Phase == apply.Streaming }

func isWaiting(table *apply.Table) bool { return !isStreaming(table) }

func (r *rig) table(name string) *apply.Table {
	return r.where(func(table *apply.Table) bool { return table.Name.Table == name })[0]
}

// outdate has tables await a load.
func (r *rig) outdate(tables ...*apply.Table) {
	for _, table := range tables {
		table.Phase = apply.Waiting
	}
	r.must(r.w.Save(r.Context(), tables...))
	r.commit()
}

// follow runs each command on the source, and has the target follow it.
func (r *rig) follow(commands string) {
	r.Helper()
	for command := range strings.SplitSeq(commands, ";") {
		r.exec(r.source, command)
		r.history = append(r.history, strings.Join(strings.Fields(command), " "))
		if err := r.revise(); err != nil {
			r.Fatalf("%s: %v", command, err)
		}
	}
}

// both runs what is not about tables' definitions at either end.
func (r *rig) both(script string) {
	r.Helper()
	r.exec(r.source, script)
	r.exec(r.target, script)
}

func (r *rig) revise() error {
	job := r.job()
	refused, err := r.w.ReviseTables(r.Context(), job)
	if err != nil {
		r.exec(r.w.conn, "ROLLBACK")
		return err
	}
	for _, refusal := range refused {
		table := r.tables[refusal.Table]
		r.history = append(r.history, fmt.Sprintf("-- refused %s: %v", table.Name, refusal.Cause))
		table.Phase, table.Hidden, r.refusals = apply.Waiting, table.Shape == nil, append(r.refusals, refusal.Cause)
	}
	r.must(r.w.Save(r.Context(), r.where(isWaiting)...))
	r.commit()
	return nil
}

func (r *rig) job() *apply.Revising {
	job, before := &apply.Revising{Keep: r.w.Keep}, r.seen
	r.seen = r.look()
	for id := range before {
		if _, stays := r.seen[id]; !stays && r.tables[id] != nil {
			job.Drop = append(job.Drop, r.tables[id])
			delete(r.tables, id)
		} else if !stays {
			job.DroppedParents = append(job.DroppedParents, id)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(r.seen)) {
		now, table := r.seen[id], r.tables[id]
		form, kept := apply.Form{Definition: now.definition, Shape: now.definition}, now.file == before[id].file
		switch {
		case kept && lcr.Alike(now.definition, before[id].definition):
		case now.definition.PartitionKey != "":
			job.Parents = append(job.Parents, form)
		case table == nil:
			table = &apply.Table{Listing: lcr.Listing{ID: id, Name: form.Shape.Name}, Phase: apply.Waiting, Hidden: true}
			if r.tables[id] = table; r.value(r.reader, "SELECT count(*) FROM ONLY "+session.Table(table.Name)) == "0" {
				table.Phase, table.Hidden, table.Incoming, job.Create = apply.Streaming, false, form, append(job.Create, table)
			}
		case kept && isStreaming(table):
			table.Name, table.Incoming = form.Shape.Name, form
			job.Alter = append(job.Alter, apply.Alteration{Table: table, Backfills: r.backfills(id)})
		default:
			if table.Name, table.Phase = form.Shape.Name, apply.Waiting; table.Shape != nil && table.Shape.Name != table.Name {
				job.Move = append(job.Move, apply.Move{Table: table, To: table.Name})
			}
		}
	}
	job.Streaming, job.Stale = r.where(isStreaming), r.where(isWaiting)
	return job
}

func (r *rig) backfills(id lcr.TableID) (values map[string]string) {
	r.must(r.reader.QueryRow(r.Context(), `SELECT json_object_agg(attname, (attmissingval::text::text[])[1])
		FROM pg_attribute WHERE attrelid = $1::int8::oid AND atthasmissing`, id).Scan(&values))
	return values
}

// begin takes a table's load up to Finish.
func (r *rig) begin(table *apply.Table) error {
	definition := r.seen[table.ID].definition
	table.Phase, table.Incoming = apply.Loading, apply.Form{Definition: definition, Shape: definition}
	if err := r.w.Provide(r.Context(), table, true); err != nil {
		r.exec(r.w.conn, "ROLLBACK")
		return err
	}
	r.commit()
	var rows bytes.Buffer
	tag, err := r.source.PgConn().CopyTo(r.Context(), &rows, strings.Replace(copyStatement(definition), "FROM STDIN", "TO STDOUT", 1))
	r.must(err)
	r.must(r.w.Copy(r.Context(), table, &lcr.Chunk{Data: rows.Bytes(), Rows: tag.RowsAffected()}))
	return nil
}

func (r *rig) finish(table *apply.Table) error {
	for _, step := range r.w.Indexing(table) {
		r.must(step(r.Context(), r.w))
	}
	if err := r.w.Finish(r.Context(), table); err != nil {
		r.exec(r.w.conn, "ROLLBACK")
		return fmt.Errorf("finish %s: %w", table.Name, err)
	}
	table.Phase = apply.CatchingUp
	r.must(r.w.Save(r.Context(), table))
	r.commit()
	return nil
}

// tryLoad loads the waiting tables in one wave.
func (r *rig) tryLoad() error {
	wave := r.where(isWaiting)
	for _, step := range []func(*apply.Table) error{r.begin, r.finish} {
		for _, table := range wave {
			if err := step(table); err != nil {
				return err
			}
		}
	}
	for _, table := range wave {
		table.Phase, table.Filled, table.Hidden = apply.Streaming, true, false
		_, err := readShape(r.Context(), r.w.conn, fold.NewTable(table.Shape))
		r.must(err)
	}
	r.must(r.w.Link(r.Context(), r.where(isStreaming), wave))
	r.must(r.w.Save(r.Context(), wave...))
	r.commit()
	return nil
}

func (r *rig) load() {
	r.Helper()
	r.must(r.tryLoad())
}

package ddl_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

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

// database is a new database on one of the servers.
type database struct {
	t      *testing.T
	server *sandbox.Postgres
	name   string
	url    string
	conn   *pgx.Conn // set up as a target's
}

func newDatabase(t *testing.T, major int) *database {
	t.Helper()
	d := &database{t: t, server: servers[major], name: fmt.Sprint("db", databases.Add(1))}
	var err error
	d.url, err = d.server.CreateDatabase(t.Context(), d.name)
	d.must(err)
	d.conn = d.connect(d.url, session.Settings{"session_replication_role": "replica"})
	return d
}

func (d *database) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *database) connect(url string, settings ...session.Settings) *pgx.Conn {
	d.t.Helper()
	conn, err := session.Connect(d.t.Context(), url, settings...)
	d.must(err)
	d.t.Cleanup(func() { session.Close(conn) })
	return conn
}

// newRole returns the URL of a new role that has no privileges.
func (d *database) newRole() string {
	d.exec("CREATE ROLE " + d.name + " LOGIN PASSWORD 'secret'")
	return d.server.URLAs(d.name, "secret", d.name)
}

func (d *database) exec(statements ...string) {
	d.t.Helper()
	for _, statement := range statements {
		if _, err := d.conn.Exec(d.t.Context(), statement); err != nil {
			d.t.Fatalf("%s: %v", statement, err)
		}
	}
}

func (d *database) value(query string) (value string) {
	d.t.Helper()
	d.must(d.conn.QueryRow(d.t.Context(), "SELECT coalesce(("+query+")::text, '')").Scan(&value))
	return value
}

func (d *database) expect(query, want string) {
	d.t.Helper()
	if got := d.value(query); got != want {
		d.t.Errorf("%s gives %q, want %q", query, got, want)
	}
}

func (d *database) psql(script string) {
	d.t.Helper()
	runTool(d.t, script, d.server.Tool("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", d.url)
}

func runTool(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdin, cmd.Env = strings.NewReader(input), append(os.Environ(), "PGCLIENTENCODING=UTF8")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return string(output)
}

// describe returns every table, by name. It also asks for ids that belong to no table.
func (d *database) describe() []lcr.Table { return d.describeAs(d.url) }

func (d *database) describeAs(url string) []lcr.Table {
	d.t.Helper()
	ctx := d.t.Context()
	tx, err := d.connect(url, session.Qualified).BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly})
	d.must(err)
	defer tx.Rollback(ctx)
	var ids []lcr.TableID
	d.must(tx.QueryRow(ctx, "SELECT array_agg(oid::int8 ORDER BY relname) FROM pg_class WHERE oid >= 16384").Scan(&ids))
	tables, err := ddl.Describe(ctx, tx, append(ids, 4_000_000_000))
	d.must(err)
	return tables
}

func (d *database) inTransaction(work func(context.Context, *pgx.Conn, *lcr.Table) error, table *lcr.Table) error {
	return pgx.BeginFunc(d.t.Context(), d.conn, func(pgx.Tx) error { return work(d.t.Context(), d.conn, table) })
}

// load takes a table through every step but Link.
func (d *database) load(source *database, table *lcr.Table) {
	d.t.Helper()
	d.must(d.inTransaction(ddl.Create, table))
	d.copyRows(source, table)
	d.exec(ddl.IndexStatements(table)...)
	d.exec(ddl.FinishStatements(table)...)
}

func (d *database) link(all []lcr.Table, fresh ...lcr.Table) []string {
	d.t.Helper()
	var ids []lcr.TableID
	for _, table := range fresh {
		ids = append(ids, table.ID)
	}
	d.exec("BEGIN")
	warnings, err := ddl.Link(d.t.Context(), d.conn, all, ids)
	d.must(err)
	d.exec("COMMIT")
	return warnings
}

// replicate loads and links all of source's tables.
func (d *database) replicate(source *database) (tables []lcr.Table, warnings []string) {
	d.t.Helper()
	tables = source.describe()
	for i := range tables {
		d.load(source, &tables[i])
	}
	return tables, d.link(tables, tables...)
}

func (d *database) copyRows(source *database, table *lcr.Table) {
	d.t.Helper()
	var columns []string
	for _, column := range table.Written() {
		columns = append(columns, session.Identifier(column.Name))
	}
	what := session.Table(table.Name)
	if len(columns) > 0 {
		what += " (" + strings.Join(columns, ", ") + ")"
	}
	var rows bytes.Buffer
	_, err := source.conn.PgConn().CopyTo(d.t.Context(), &rows, "COPY "+what+" TO STDOUT")
	d.must(err)
	_, err = d.conn.PgConn().CopyFrom(d.t.Context(), &rows, "COPY "+what+" FROM STDIN")
	d.must(err)
}

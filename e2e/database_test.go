package e2e

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/sandbox"
)

// database is one test's database, as its superuser sees it.
type database struct {
	t         *testing.T
	server    server
	name, url string
}

func (s server) newDatabase(t *testing.T) *database {
	t.Helper()
	return s.newNamedDatabase(t, uniqueName("db"))
}

func (s server) newNamedDatabase(t *testing.T, name string) *database {
	t.Helper()
	d := &database{t: t, server: s, name: name}
	var err error
	d.url, err = s.CreateDatabase(t.Context(), d.name)
	must(t, err)
	// This frees the slots for later tests. Whatever it misses goes with the server.
	t.Cleanup(func() { _, _ = psql(s, s.URL("postgres"), "DROP DATABASE "+d.name+" WITH (FORCE)") })
	return d
}

func psql(s server, url, script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, s.Tool("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", url)
	cmd.Env = append(cmd.Environ(), "PGCLIENTENCODING=UTF8")
	cmd.Stdin = strings.NewReader(script)
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

// sql runs a script in autocommit mode and returns what it prints.
func (d *database) sql(script string) string {
	d.t.Helper()
	output, err := psql(d.server, d.url, script)
	if err != nil {
		d.t.Fatalf("psql: %v\n%s\nin: %.500s", err, output, script)
	}
	return output
}

func (d *database) require(query, want string) {
	d.t.Helper()
	if got := d.sql(query); got != want {
		d.t.Fatalf("%s\ngot:  %s\nwant: %s", query, got, want)
	}
}

func (d *database) await(query, want string) {
	d.t.Helper()
	eventually(d.t, query+" gives "+want, func() bool { return d.sql(query) == want })
}

func (d *database) connect() *pgx.Conn {
	d.t.Helper()
	conn, err := pgx.Connect(d.t.Context(), d.url)
	must(d.t, err)
	d.t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func (d *database) requireEqualTo(source *database) {
	d.t.Helper()
	differences, err := sandbox.Diff(d.t.Context(), source.url, d.url)
	must(d.t, err)
	if len(differences) > 0 {
		d.t.Fatalf("the target differs from its source:\n%s", strings.Join(differences, "\n"))
	}
}

// shopTables has a keyless table, where a change that is applied twice shows.
const shopTables = `
	CREATE TABLE items (id int PRIMARY KEY, stock int NOT NULL);
	CREATE TABLE sales (item int, sold_at timestamptz);`

const dropShop = "DROP TABLE items, sales"

func (s server) newShop(t *testing.T) *database {
	t.Helper()
	d := s.newDatabase(t)
	d.sql(shopTables + "INSERT INTO items SELECT g, 1000 FROM generate_series(1, 100) g")
	d.sell()
	return d
}

// sell commits a transaction that changes both of a shop's tables.
func (d *database) sell() {
	d.t.Helper()
	d.sql(`WITH sold AS (UPDATE items SET stock = stock - 1 WHERE id <= 10 RETURNING id)
		INSERT INTO sales SELECT id, now() FROM sold`)
}

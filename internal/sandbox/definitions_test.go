package sandbox

import (
	"fmt"
	"strings"
	"testing"
)

func TestDiffDefinitions(t *testing.T) {
	const both = `
		CREATE TYPE mood AS ENUM ('a'); CREATE TYPE pair AS (x int); CREATE DOMAIN code AS text NOT NULL CONSTRAINT short CHECK (length(VALUE) < 9);
		CREATE TABLE t (id serial PRIMARY KEY, n int NOT NULL, s varchar(5)); CREATE INDEX i ON t (n);
		CREATE TABLE parent (n int REFERENCES t) PARTITION BY LIST (n); CREATE TABLE part PARTITION OF parent FOR VALUES IN (1);
		CREATE VIEW v AS SELECT id FROM t; CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN END';
		CREATE TRIGGER g AFTER DELETE ON t EXECUTE FUNCTION f();`
	const ignored = `CREATE SCHEMA millrace; CREATE TABLE millrace.state (); CREATE PUBLICATION p FOR TABLE t; ALTER TABLE t REPLICA IDENTITY FULL;
		ALTER TABLE t ADD gone int; ALTER TABLE t DROP gone; ALTER TABLE t OWNER TO pg_monitor; GRANT SELECT ON t TO PUBLIC`
	create := func(server *Postgres, name, sql string) string {
		url, err := server.CreateDatabase(t.Context(), name)
		must(t, err)
		query(t, url, both+sql)
		return url
	}
	source, targets := create(startPostgres(t, PostgresOptions{Major: 15}), "source", ""), startPostgres(t, PostgresOptions{Major: 18})
	for i, c := range [][2]string{
		{ignored, ""},
		{"CREATE SCHEMA s", "schema s: missing from the source"},
		{"DROP INDEX i", "index public.i: missing from the target"},
		{"ALTER TABLE t ALTER s TYPE varchar(6)", `table column public.t.s: "#3 character varying(5)" in the source, "#3 character varying(6)" in the target`},
		{"ALTER TABLE t ALTER n DROP NOT NULL", "table column public.t.n:"},
		{"ALTER TABLE t ALTER n SET DEFAULT 1", "table column public.t.n:"},
		{"ALTER TABLE parent ALTER CONSTRAINT parent_n_fkey DEFERRABLE", "table constraint parent_n_fkey on public.parent:"},
		{"ALTER TABLE parent DETACH PARTITION part", "table public.part:"},
		{"ALTER SEQUENCE t_id_seq OWNED BY NONE", "sequence public.t_id_seq:"},
		{"ALTER TYPE mood ADD VALUE 'b'", "type public.mood:"},
		{"ALTER TYPE pair ADD ATTRIBUTE y int", "composite type column public.pair.y:"},
		{"ALTER DOMAIN code DROP CONSTRAINT short", "domain constraint short on public.code:"},
		{"CREATE OR REPLACE VIEW v AS SELECT n AS id FROM t", "view public.v:"},
		{"ALTER FUNCTION f STABLE", "function public.f():"},
		{"ALTER TABLE t DISABLE TRIGGER g", "trigger g on public.t:"},
		{"COMMENT ON COLUMN t.n IS 'x'", "table column public.t.n:"},
	} {
		differences, err := DiffDefinitions(t.Context(), source, create(targets, fmt.Sprint("target", i), c[0]))
		must(t, err)
		if got := strings.Join(differences, "\n"); !strings.Contains(got, c[1]) || (got == "") != (c[1] == "") {
			t.Errorf("after %s:\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

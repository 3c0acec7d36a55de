package ctas

import (
	"strings"
	"testing"
)

func TestQueryOfPlainStatement(t *testing.T) {
	for text, want := range map[string]string{
		"CREATE TABLE t AS SELECT 1": "SELECT 1",
		"/* a /* nested; */ */ create unlogged table if not exists s.as (a, \"as\") with (fillfactor = 70) as table u; -- end": "table u",
		"CREATE TABLE t AS (VALUES (';'), ($x$ ; $$ ) $x$), (E'\\';')) WITH DATA;;":                                            "(VALUES (';'), ($x$ ; $$ ) $x$), (E'\\';'))",
		"CREATE TABLE t AS WITH a AS (SELECT u.update, 1 AS delete FROM u) SELECT * FROM a WITH NO DATA":                       "WITH a AS (SELECT u.update, 1 AS delete FROM u) SELECT * FROM a",
		`SELECT a$1, 'x\d' AS into INTO TABLE "s;".t FROM u`:                                                                   `SELECT a$1, 'x\d' AS into  FROM u`,
		"SELECT 1 INTO temp FROM u":        "SELECT 1  FROM u",
		"SELECT 1 INTO UNLOGGED é -- done": "SELECT 1 ",
		"(SELECT 1 INTO t) UNION SELECT 2": "(SELECT 1 ) UNION SELECT 2",
	} {
		if got, ok := Query(text); !ok || got != want {
			t.Errorf("%s: got %q, %v; want %q", text, got, ok, want)
		}
	}
}

func TestOtherTextIsNotPlain(t *testing.T) {
	for _, text := range []string{
		"", ";", "SELECT 1", "SELECT 1 INTO", "CREATE TABLE t AS", "CREATE TABLE t (a int GENERATED ALWAYS AS (1) STORED)",
		"CREATE TABLE t AS SELECT 1; SELECT 2", "BEGIN; CREATE TABLE t AS SELECT 1",
		"DO $$ BEGIN CREATE TABLE t AS SELECT 1; END $$", "SELECT f('CREATE TABLE t AS SELECT 1')",
		"EXPLAIN ANALYZE CREATE TABLE t AS SELECT 1", "EXPLAIN ANALYZE SELECT 1 INTO t", "CREATE TABLE t AS EXECUTE q",
		"CREATE TABLE t AS SELECT $1", "CREATE TEMP TABLE t AS SELECT 1", "SELECT 1 INTO TEMP t", "CREATE MATERIALIZED VIEW v AS SELECT 1",
		"CREATE TABLE t AS WITH d AS (DELETE FROM u RETURNING *) SELECT * FROM d", "INSERT INTO t SELECT 1",
		"WITH a AS (SELECT 1) INSERT INTO t TABLE a", "CREATE TABLE t AS SELECT * FROM u FOR UPDATE",
		"CREATE TABLE t AS SELECT 'open", "CREATE TABLE t AS SELECT 1 /* open", "CREATE TABLE t AS SELECT $a$ open",
		"CREATE TABLE t AS SELECT 1) x, (SELECT 2", `CREATE TABLE t AS SELECT 'a\'; SELECT 1 --'`,
	} {
		if Plain(text) {
			t.Errorf("%q is taken for plain", text)
		}
	}
}

func TestRelations(t *testing.T) {
	for query, want := range map[string]string{
		"TABLE s.a": "a",
		`SELECT x, extract(year FROM d), x IS DISTINCT FROM y FROM ONLY a, s."B" b JOIN c ON b.x = c.x, d ORDER BY x, y`:    "a B c d",
		"SELECT (SELECT 1 FROM a), x FROM (b JOIN (SELECT x, y FROM c) q USING (x, y)), LATERAL f(x, y) WITH ORDINALITY, d": "a b c d",
		"WITH a AS (SELECT * FROM a), b (x) AS NOT MATERIALIZED (TABLE a) SELECT * FROM b, s.b, (VALUES (x), (y)) v":        "a b",
		"SELECT g FROM generate_series(1, 3) g": "",
	} {
		if got, ok := Relations("CREATE TABLE t AS " + query); !ok || strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %s", query, got, want)
		}
	}
}

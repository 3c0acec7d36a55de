package publish_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
)

func TestTableChangesAreAnnounced(t *testing.T) {
	withTriggers(t, "CREATE TABLE bystander (id int)", nil, func(a *announcing) {
		a.exec(a.admin, "CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler")
		a.script(
			"CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)", "t:none (); insert t",
			"ALTER TABLE t ADD w int DEFAULT 7; UPDATE t SET w = 8; ALTER TABLE t RENAME w TO x", "t:kept (); update t; t:kept ()",
			"ALTER TABLE t ALTER v SET DEFAULT 1", "t:kept ()",
			"ALTER TABLE t ALTER v DROP DEFAULT", "t:kept ()",
			"CREATE INDEX i ON t (v)", "t:kept ()",
			"ALTER INDEX i RENAME TO j", "t:kept ()",
			"DROP INDEX j", "t:kept ()",
			"CREATE INDEX CONCURRENTLY i ON t (v)", "t:kept ()",
			"REINDEX TABLE CONCURRENTLY t", "",
			"DROP INDEX CONCURRENTLY i", "t:kept ()",
			"ALTER TABLE t ADD CONSTRAINT c CHECK (v > 0) NOT VALID; ALTER TABLE t VALIDATE CONSTRAINT c", "t:kept (); t:kept ()",
			"GRANT SELECT ON t TO PUBLIC; ALTER TABLE t ALTER v SET STATISTICS 5, ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (true)", "",
			"TRUNCATE t; ALTER TABLE t ADD y text; INSERT INTO t VALUES (1)", "truncate t; t:kept (); insert t",
			"ALTER TABLE t ALTER v TYPE int USING v * 2", "t:unlogged ()",
			"ALTER TABLE t ADD n serial", "t:unlogged (t_n_seq)",
			"ALTER SEQUENCE t_n_seq INCREMENT 2", "t:kept (t_n_seq)",
			"ALTER TABLE t DROP n", "t:kept ~1 ()",
			"ALTER TABLE t SET ACCESS METHOD other", "",
			"ALTER TABLE t SET ACCESS METHOD heap, ADD z int DEFAULT 1", "t:unlogged ()",
			"COMMENT ON COLUMN t.v IS 'x'", "()",
			"CREATE TABLE heir () INHERITS (t); ALTER TABLE t DROP z; ALTER TABLE heir NO INHERIT t", "heir:none (); heir:kept t:kept (); heir:kept ()",
			"CREATE TABLE r (t int REFERENCES t); ALTER TABLE t ADD z int", "r:none (); t:kept ()",
			"ALTER TABLE t RENAME id TO key", "r:kept t:kept ()",
			"ALTER TABLE t RENAME TO u", "r:kept u:kept ()",
			"DROP TABLE u CASCADE", "r:kept -1 ()",
			"BEGIN; SAVEPOINT s; DROP TABLE r; ROLLBACK TO s; DO $$ BEGIN ALTER TABLE r ADD a int; END $$; COMMIT", "r:kept ()",
			"CREATE UNLOGGED TABLE l (id int); INSERT INTO l VALUES (1); ALTER TABLE l SET LOGGED", "l:unlogged ()",
			"CREATE TABLE c AS TABLE l; SELECT * INTO d FROM l; CREATE TABLE e AS TABLE l WITH NO DATA", "c:unlogged (); d:unlogged (); e:none ()",
			"CREATE TEMP TABLE c (id serial PRIMARY KEY); ALTER TABLE c ALTER id TYPE bigint; DROP TABLE c", "",
			"CREATE SCHEMA s CREATE TABLE a (id int) CREATE INDEX ON a (id) CREATE VIEW v AS TABLE a", "a:none (v)",
			"ALTER SCHEMA s RENAME TO z", "a:kept (v)",
			"DROP SCHEMA z CASCADE", "-1 ~2 ()",
			"CREATE TABLE brief (); DROP TABLE brief", "brief:none (); -1 ()",
			"DROP OWNED BY @_app", "-7 ()",
		)
		a.expect("SELECT count(*) FILTER (WHERE NOT dropped OR table_name = 'brief') FROM millrace.published", "0")
	})
}

func TestPartitionsAreAnnouncedAlone(t *testing.T) {
	withTriggers(t, "CREATE TABLE filled (k int NOT NULL); INSERT INTO filled VALUES (3)", []string{"public.m", "public.n"}, func(a *announcing) {
		a.script(
			"CREATE TABLE m (k int PRIMARY KEY) PARTITION BY LIST (k)", "^m ()",
			"CREATE TABLE m1 PARTITION OF m FOR VALUES IN (1); CREATE TABLE m2 PARTITION OF m FOR VALUES IN (2)", "m1:none (); m2:none ()",
			"ALTER TABLE m ATTACH PARTITION filled FOR VALUES IN (3); UPDATE filled SET k = 3", "filled:unlogged (); update filled",
			"ALTER TABLE m DETACH PARTITION filled; DELETE FROM filled", "filled:kept ()",
			"ALTER TABLE filled ADD v int", "",
			"ALTER TABLE m OWNER TO @_app, ENABLE ROW LEVEL SECURITY", "",
			"ALTER TABLE m ADD v int DEFAULT 1", "m1:kept m2:kept ^m ()",
			"ALTER TABLE ONLY m ALTER v DROP DEFAULT", "m1:kept m2:kept ^m ()",
			"CREATE INDEX i ON m (v); DROP INDEX i", "m1:kept m2:kept ^m (); m1:kept m2:kept ^m ()",
			"CREATE TABLE sub (LIKE m) PARTITION BY LIST (k); CREATE TABLE leaf PARTITION OF sub DEFAULT", "",
			"ALTER TABLE m ATTACH PARTITION sub FOR VALUES IN (4)", "leaf:unlogged ^sub ()",
			"ALTER TABLE m DETACH PARTITION m2 CONCURRENTLY", "m2:kept ()",
			"ALTER TABLE m RENAME TO n", "leaf:kept m1:kept ^n ^sub ()",
			"DROP TABLE m1", "-1 ()",
			"DROP TABLE n", "-3 ()",
		)
		a.expectPublished()
		a.expect(identitiesQuery, "filled:d m2:d")
	})
}

func TestObjectsAreAnnouncedWithTheirUsers(t *testing.T) {
	withTriggers(t, "CREATE SCHEMA lib; CREATE TABLE bystander (id int)", []string{"public.*"}, func(a *announcing) {
		const function = "CREATE OR REPLACE FUNCTION lib.f() RETURNS int LANGUAGE sql IMMUTABLE RETURN "
		a.script(
			"CREATE TYPE lib.mood AS ENUM ('sad'); CREATE TYPE lib.pair AS (m lib.mood[]); CREATE DOMAIN lib.d AS int;"+function+"1", "",
			"CREATE TABLE t (p lib.pair, n int DEFAULT lib.f(), d lib.d)", "t:none (d f mood pair)",
			"CREATE VIEW v AS SELECT n FROM t", "(d f mood pair v)",
			function+"2", "(f)",
			"ALTER TYPE lib.mood ADD VALUE 'glad'", "t:kept (d f mood pair)",
			"ALTER TYPE lib.mood RENAME VALUE 'sad' TO 'blue'", "t:kept (d f mood pair)",
			"ALTER TYPE lib.pair ADD ATTRIBUTE n int", "t:kept (d f mood pair)",
			"ALTER DOMAIN lib.d ADD CHECK (VALUE > lib.f())", "t:kept (d f mood pair)",
			"ALTER FUNCTION lib.f RENAME TO g", "t:kept (d g mood pair)",
			"DROP FUNCTION lib.g CASCADE", "t:kept ~1 (d mood pair v)",
			"DROP DOMAIN lib.d CASCADE", "t:kept ~1 (mood pair)",
			"ALTER SCHEMA lib RENAME TO shelf", "t:kept (mood pair)",
			"DROP TYPE shelf.pair CASCADE", "t:kept ~1 ()",
			"ALTER TABLE t RENAME n TO m", "t:kept (v)",
			"CREATE FUNCTION shelf.tf() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM shelf.helper(); END'", "",
			"CREATE TRIGGER tr BEFORE INSERT ON t EXECUTE FUNCTION shelf.tf()", "(tf tr)",
			"CREATE FUNCTION shelf.helper() RETURNS int LANGUAGE sql RETURN 1", "(helper)",
			"ALTER TABLE t DISABLE TRIGGER tr", "(helper tf tr)",
			"DROP TRIGGER tr ON t", "~1 ()",
			"CREATE MATERIALIZED VIEW mv AS SELECT m FROM t; CREATE UNIQUE INDEX i ON mv (m)", "(mv); (mv)",
			"REFRESH MATERIALIZED VIEW CONCURRENTLY mv", "",
			"DROP INDEX i", "(mv)",
			"ALTER TABLE t DROP m CASCADE", "t:kept ~2 ()",
			"CREATE EXTENSION citext VERSION '1.4'; ALTER TABLE t ADD c citext", "(citext); t:kept (citext)",
			"ALTER EXTENSION citext UPDATE", "(citext)",
		)
	})
}

func TestNothingUnselectedReachesTheLog(t *testing.T) {
	withTriggers(t, "CREATE TABLE t (id int PRIMARY KEY)", []string{"public.*", "!public.hidden*"}, func(a *announcing) {
		a.script(
			"CREATE TABLE hidden (id serial PRIMARY KEY, secret text, t int REFERENCES t); COMMENT ON TABLE hidden IS 'secret'", "",
			"CREATE VIEW hidden_view AS TABLE hidden; CREATE INDEX i ON hidden (t); DROP INDEX i", "",
			"CREATE TRIGGER tr BEFORE UPDATE ON hidden EXECUTE FUNCTION suppress_redundant_updates_trigger(); DROP TRIGGER tr ON hidden", "",
			"CREATE TABLE hidden2 (id serial); DROP TABLE hidden2", "",
			"ALTER TABLE t RENAME id TO key", "t:kept ()",
		)
		a.told("CREATE TABLE unlisted ()", "unlisted:none ()")
		if census, err := a.Census(a.Context(), a.conn); err != nil || len(census) != 2 {
			a.Errorf("the census is %v, %v", census, err)
		}
		a.told("CREATE VIEW v AS SELECT id FROM hidden", "(v)")
		if text, _ := json.Marshal(a.revisions); strings.Contains(string(text), "secret") {
			a.Errorf("the log has %s", text)
		}
		a.script(
			"ALTER TABLE t RENAME TO hidden_t; INSERT INTO hidden_t VALUES (1); ALTER TABLE hidden_t ADD v int", "hidden_t:kept ()",
			"ALTER TABLE hidden_t RENAME TO u; INSERT INTO u VALUES (2)", "u:unlogged (); insert u",
		)
		if got, want := fmt.Sprint(a.listings()["u"].Past), "{[{public.t []} {public.hidden_t []} {public.u []}] [{1 id false} {1 key false} {2 v false}] []}"; got != want {
			a.Errorf("the past is %s, want %s", got, want)
		}
	})
}

func TestBackfillsAreCanonicalText(t *testing.T) {
	withTriggers(t, "CREATE TABLE t (id int); CREATE TYPE mood AS ENUM ('sad')", nil, func(a *announcing) {
		a.run(`CREATE FUNCTION trap(mood) RETURNS text LANGUAGE plpgsql AS 'BEGIN RAISE $$a cast has run$$; END';
			CREATE CAST (mood AS text) WITH FUNCTION trap AS IMPLICIT`)
		a.heard()
		a.told(`SET DateStyle = German; SET TimeZone = 'Asia/Tokyo'; SET bytea_output = escape; SET extra_float_digits = -3; SET quote_all_identifiers = on;
			ALTER TABLE t ADD a timestamptz DEFAULT '2020-01-02 09:00', ADD b text[] DEFAULT '{a,NULL,"b c"}', ADD c bytea DEFAULT 'a',
				ADD d float8 DEFAULT pi(), ADD e text DEFAULT '', ADD f int, ADD g mood DEFAULT 'sad'`, "t:kept (mood)")
		want := []lcr.Backfill{{Column: 2, Value: "2020-01-02 00:00:00+00"}, {Column: 3, Value: `{a,NULL,"b c"}`}, {Column: 4, Value: `\x61`},
			{Column: 5, Value: "3.141592653589793"}, {Column: 6}, {Column: 8, Value: "sad"}}
		if got := a.revisions[0].Tables[0].Backfills; fmt.Sprint(got) != fmt.Sprint(want) {
			a.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestOnlyAPlainQueryIsSent(t *testing.T) {
	withTriggers(t, "CREATE TABLE t AS SELECT generate_series(1, 3) id; CREATE SCHEMA AUTHORIZATION @_app", nil, func(a *announcing) {
		query := func(sql string) lcr.Query {
			a.run(sql)
			a.heard()
			return a.revisions[0].Tables[0].Query
		}
		if got := query("CREATE TABLE unasked AS TABLE t"); got.Text != "" {
			a.Errorf("got %v", got)
		}
		a.ByStatement = everyTable
		a.sync()
		a.run("SET TimeZone = 'Asia/Tokyo'")
		for _, sql := range []string{"CREATE TABLE a AS SELECT id, ';' FROM t; -- ;", "SELECT id INTO b FROM t"} {
			got := query(sql)
			if want := fmt.Sprintf(`[{search_path "%s_app", "public"} {TimeZone Asia/Tokyo} `, a.name); got.Text != sql || got.Rows != 3 ||
				got.Checksum == "" || !strings.HasPrefix(fmt.Sprint(got.Settings), want) {
				a.Errorf("got %v", got)
			}
		}
		a.run("CREATE FUNCTION make() RETURNS int LANGUAGE plpgsql AS 'BEGIN CREATE TABLE inner_one AS TABLE t; RETURN 1; END'")
		a.heard()
		for _, sql := range []string{
			"SELECT 'password'; CREATE TABLE c AS TABLE t", "DO 'BEGIN CREATE TABLE d AS TABLE t; END'", "CREATE TABLE e AS SELECT make()",
			"CREATE TABLE f AS WITH gone AS (DELETE FROM t RETURNING *) TABLE gone",
		} {
			if got := query(sql); got.Text != "" {
				a.Errorf("%s: got %v", sql, got)
			}
		}
		a.expect("SELECT count(*) FROM millrace.revisions WHERE content::text ~ 'password'", "0")
	})
}

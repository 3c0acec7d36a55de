package target

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

func (r *rig) reviseBy(job apply.Revising) {
	r.Helper()
	refused, err := r.w.ReviseTables(r.Context(), &job)
	if r.must(err); len(refused) > 0 {
		r.Fatal(refused)
	}
	r.commit()
}

func TestChangesInPlaceRewriteNothing(t *testing.T) {
	eachPair(t, true, func(r *rig) {
		r.start(partitionedSchema + "; CREATE TYPE mood AS ENUM ('ok'); ALTER TABLE p ADD m mood DEFAULT 'ok' CHECK (m = 'ok'); CREATE INDEX ON p (a) WHERE m = 'ok'")
		const files = "SELECT array_agg(relfilenode ORDER BY oid) FROM pg_class WHERE relnamespace::regnamespace::text IN ('public', 'moved')"
		before := r.value(r.target, files)
		r.outdate(r.table("p3"))
		r.both("ALTER TYPE mood RENAME TO humour; ALTER TYPE humour RENAME VALUE 'ok' TO 'fine'")
		r.follow("ALTER TABLE p ADD at timestamptz NOT NULL DEFAULT now(), ADD n numeric(5, 2) DEFAULT 1; ALTER TABLE p ALTER n TYPE numeric(9, 2)")
		r.both("ALTER SCHEMA public RENAME TO moved; SET search_path = moved")
		r.requireNoneMissingBut("p1", "p2", "notes")
		r.follow("ALTER TABLE p RENAME a TO renamed")
		r.expect(files, before)
		r.requireNoRefusal()
		r.load()
		r.requireEqual()
	})
}

// requireNoneMissingBut is for the moment between a schema's rename and its tables' job.
func (r *rig) requireNoneMissingBut(names ...string) {
	stored, err := r.w.readTables(r.Context(), r.w.conn, false)
	r.must(err)
	for _, table := range stored {
		if table.Missing && !strings.Contains(" "+strings.Join(names, " ")+" ", " "+table.Name.Table+" ") {
			r.Errorf("%s is missing", table.Name)
		}
	}
}

func TestWhatRestsOnAColumnComesBack(t *testing.T) {
	eachPair(t, false, func(r *rig) {
		r.start(partitionedSchema)
		role := r.value(r.target, "SELECT current_database()")
		r.exec(r.target, fmt.Sprintf(`CREATE ROLE %s; CREATE SCHEMA own;
			CREATE VIEW own.v WITH (security_barrier) AS SELECT id, a FROM p; CREATE VIEW own.leaf AS SELECT a FROM p2;
			CREATE MATERIALIZED VIEW own.m AS SELECT sum(a) FROM own.v; CREATE UNIQUE INDEX ON own.m (sum);
			CREATE FUNCTION own.rows() RETURNS SETOF own.v LANGUAGE sql AS 'TABLE own.v'; REVOKE ALL ON FUNCTION own.rows FROM PUBLIC;
			CREATE FUNCTION own.noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
			CREATE TRIGGER watch AFTER UPDATE OF a ON p FOR EACH ROW EXECUTE FUNCTION own.noop(); ALTER TABLE p1 DISABLE TRIGGER watch;
			CREATE TRIGGER instead INSTEAD OF INSERT ON own.v FOR EACH ROW EXECUTE FUNCTION own.noop();
			CREATE RULE never AS ON DELETE TO own.v DO INSTEAD NOTHING; CREATE POLICY few ON p TO %[1]s USING (a IS NOT NULL);
			CREATE TABLE own.refers (id int REFERENCES p); INSERT INTO own.refers VALUES (11);
			GRANT SELECT (id) ON own.v TO PUBLIC; GRANT SELECT ON own.m TO %[1]s WITH GRANT OPTION; ALTER VIEW own.leaf OWNER TO %[1]s;
			ALTER DEFAULT PRIVILEGES IN SCHEMA own GRANT DELETE ON TABLES TO PUBLIC;
			COMMENT ON VIEW own.v IS 'it''s'; COMMENT ON COLUMN own.v.a IS 'a'; COMMENT ON TRIGGER watch ON p IS 'w'`, role))
		const surroundings = `SELECT ARRAY(
			SELECT ROW(relname, reloptions, relispopulated, relowner, obj_description(oid), col_description(oid, 2),
				ARRAY(SELECT aclexplode(coalesce(relacl, acldefault('r', relowner))) ORDER BY 1),
				ARRAY(SELECT attacl::text FROM pg_attribute WHERE attrelid = c.oid AND attacl IS NOT NULL))::text
			FROM pg_class c WHERE relnamespace = 'own'::regnamespace
			UNION SELECT ROW(tgname, tgrelid::regclass, tgenabled, obj_description(oid))::text FROM pg_trigger WHERE NOT tgisinternal
			UNION SELECT ROW(proname, has_function_privilege('public', oid, 'EXECUTE'))::text FROM pg_proc WHERE pronamespace = 'own'::regnamespace
			UNION SELECT ROW(conname, convalidated)::text FROM pg_constraint WHERE conrelid = 'own.refers'::regclass AND conparentid = 0
			UNION SELECT p::text FROM pg_policies p UNION SELECT rulename FROM pg_rules WHERE schemaname = 'own' ORDER BY 1)`
		before := r.value(r.target, surroundings)
		r.follow("ALTER TABLE p ALTER a TYPE bigint USING a * 10")
		r.load()
		r.requireEqual()
		r.expect(surroundings, before)
		r.expect("SELECT sum(a) FROM own.rows()", "30")
		r.expect("TABLE own.m", "30")

		r.follow("ALTER TABLE p DROP a")
		r.requireStop(r.refusals[0], "is in the way", "drop or change it")
		r.requireStop(r.tryLoad(), "is in the way")
		r.exec(r.source, "DROP TABLE p CASCADE")
		r.requireStop(r.revise(), "own.", "schema_changes: keep")
		r.expect(surroundings, before)
	})
}

func TestEnumIsReplacedUnderItsTables(t *testing.T) {
	eachPair(t, false, func(r *rig) {
		r.start(`CREATE TYPE status AS ENUM ('a', 'b');
			CREATE TABLE p (id int PRIMARY KEY, s status DEFAULT 'a' CHECK (s <> 'b')) PARTITION BY LIST (id);
			CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF p DEFAULT; CREATE INDEX own ON p2 (id) WHERE s = 'a';
			INSERT INTO p VALUES (1), (2)`)
		r.outdate(r.where(isStreaming)...)
		r.must(r.begin(r.table("p1")))
		r.both("ALTER TYPE status RENAME TO former; CREATE TYPE status AS ENUM ('b', 'c', 'a')")
		r.follow(`DROP INDEX own; ALTER TABLE p DROP CONSTRAINT p_s_check, ALTER s DROP DEFAULT; ALTER TABLE p ALTER s TYPE status USING 'c';
			ALTER TABLE p ALTER s SET DEFAULT 'a', ADD CHECK (s <> 'b'); CREATE INDEX own ON p2 (id) WHERE s = 'a'`)
		r.must(r.begin(r.table("p2")))
		r.load()
		r.both("DROP TYPE former")
		r.requireEqual()
	})
}

func TestRowsThatBreakANotValidCheckAreReloaded(t *testing.T) {
	eachPair(t, false, func(r *rig) {
		r.start(partitionedSchema + ";" + inheritingSchema + `; ALTER TABLE p ADD CHECK (a > 1) NOT VALID; ALTER TABLE m ADD CHECK (a > 9) NOT VALID;
			CREATE TABLE p4 PARTITION OF p FOR VALUES FROM (30) TO (40)`)
		r.outdate(r.table("p2"), r.table("deep"), r.table("m"))
		r.follow("ALTER TABLE p ADD v int")
		r.load()
		r.requireEqual()
	})
}

func TestPartitionIsDroppedFromUnderStaleReferences(t *testing.T) {
	eachPair(t, false, func(r *rig) {
		r.start(partitionedSchema)
		r.outdate(r.table("notes"))
		r.follow("DROP TABLE p1 CASCADE")
		r.load()
		r.requireEqual()
	})
}

func TestPartitionWithItsOwnIdentityJoinsANewerTarget(t *testing.T) {
	r := newRig(t, 15, 18)
	r.start("CREATE TABLE p (id int GENERATED ALWAYS AS IDENTITY) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1)")
	r.follow("CREATE TABLE p2 (LIKE p INCLUDING ALL); ALTER TABLE p ATTACH PARTITION p2 DEFAULT; ALTER TABLE p ADD v int")
	r.requireNoRefusal()
	r.requireEqual()
}

func TestNamesChangeHands(t *testing.T) {
	eachPair(t, false, func(r *rig) {
		r.start("CREATE TABLE prices (id serial PRIMARY KEY); CREATE TABLE next (id serial PRIMARY KEY); INSERT INTO prices VALUES (1); INSERT INTO next VALUES (2)")
		old, next := r.table("prices"), r.table("next")
		// The later rename comes first.
		r.outdate(old, next)
		r.exec(r.source, "ALTER TABLE prices RENAME TO former; ALTER TABLE next RENAME TO prices")
		r.reviseBy(apply.Revising{Move: []apply.Move{{Table: next, To: old.Name}}})
		r.expect("SELECT (TABLE prices) || ' ' || (TABLE prices_old1)", "2 1")
		r.requireNoneMissing()
		r.must(r.revise())
		r.load()
		r.requireEqual()

		r.outdate(old)
		r.follow(`ALTER INDEX prices_pkey RENAME TO former_pkey; ALTER SEQUENCE prices_id_seq RENAME TO former_id_seq;
			ALTER INDEX next_pkey RENAME TO prices_pkey; ALTER SEQUENCE next_id_seq RENAME TO prices_id_seq`)
		r.requireNoRefusal()
		r.load()
		r.requireEqual()

		r.exec(r.target, "CREATE VIEW taken AS SELECT 1")
		r.follow("ALTER TABLE former RENAME TO taken; ALTER TABLE prices ADD unrelated int")
		r.requireStop(r.refusals[0], "public.taken", "rename or drop")
		r.expect("SELECT count(unrelated) FROM prices", "0")
		r.exec(r.target, "DROP VIEW taken")
		r.load()
		r.requireEqual()
	})
}

func TestKeep(t *testing.T) {
	eachPair(t, false, func(r *rig) {
		r.w.Keep = true
		r.start(partitionedSchema + `; CREATE DOMAIN required AS int NOT NULL;
			CREATE TABLE t (id serial PRIMARY KEY, a required DEFAULT 5, n serial UNIQUE, p int REFERENCES p); INSERT INTO t (p) VALUES (1)`)
		r.follow("ALTER TABLE t DROP a, DROP n; ALTER TABLE t ADD a text DEFAULT 'new'; ALTER TABLE t ADD n serial")
		r.load()
		r.exec(r.target, "INSERT INTO t (id, a, n) VALUES (2, 'later', 2)")
		r.expect("SELECT array_agg(ROW(a_old1, n_old1, a, n) ORDER BY id) FROM t", `{"(5,1,new,1)","(,,later,2)"}`)

		r.follow("DROP TABLE t; CREATE TABLE t (id serial PRIMARY KEY)")
		r.expect("SELECT count(*) FROM t_old1", "2")
		r.expect("SELECT pg_get_serial_sequence('t', 'id') || ' ' || pg_get_serial_sequence('t_old1', 'id')", "public.t_id_seq public.t_id_seq_old1")

		r.follow(`ALTER TABLE p DROP b; CREATE TABLE p4 PARTITION OF p FOR VALUES FROM (30) TO (40); ALTER TABLE p DROP a, ALTER shown TYPE char(9);
			DROP TABLE notes; DROP TABLE p3; CREATE TABLE p3 PARTITION OF mid DEFAULT`)
		r.load()
		r.expect("SELECT array_agg(a || b ORDER BY id) FROM p", "{1x,1y}")
		r.follow("DROP TABLE p")
		r.expect("SELECT (SELECT count(*) FROM p) || (SELECT b FROM p3_old1)", "2z")
		r.requireNoneMissing()
	})
}

func TestUsersTablesFollowWhatChanged(t *testing.T) {
	eachPair(t, false, func(r *rig) {
		r.exec(r.target, `CREATE TABLE t (mine text DEFAULT 'mine', id bigint CONSTRAINT key PRIMARY KEY, a text, b int CONSTRAINT once UNIQUE);
			CREATE INDEX my_index ON t (a); CREATE TABLE p1 (id int); CREATE TABLE prepared (id int PRIMARY KEY, mine text)`)
		r.start(`CREATE TABLE t (id serial PRIMARY KEY, a varchar(3) NOT NULL DEFAULT 'a', b int UNIQUE); CREATE INDEX lacking ON t (a, b); INSERT INTO t DEFAULT VALUES;
			CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p DEFAULT`)
		r.follow(`ALTER TABLE t ALTER a TYPE varchar(5), ADD c int DEFAULT 3, DROP CONSTRAINT t_b_key; ALTER TABLE t RENAME a TO renamed;
			CREATE INDEX added ON t (c); ALTER TABLE p ADD v text; CREATE TABLE prepared (id int PRIMARY KEY); ALTER TABLE t ADD r int DEFAULT random() * 0`)
		r.requireNoRefusal()
		r.load()
		r.expect("SELECT t FROM t", "(mine,1,a,,3,0)")
		r.expect("SELECT array_agg(indexname ORDER BY indexname) FROM pg_indexes WHERE tablename = 't'", "{added,key,my_index}")
		r.expect("SELECT pg_typeof(renamed) || coalesce(to_regclass('p')::text, '') FROM t LEFT JOIN p1 ON v = ''", "text")
		if r.table("prepared").Created {
			r.Error("the user's table counts as created")
		}
	})
}

func TestHiddenTableAppearsWhole(t *testing.T) {
	eachPair(t, false, func(r *rig) {
		r.start("CREATE TYPE mood AS ENUM ('ok')")
		r.follow("CREATE TABLE t AS SELECT 1 AS id, 'ok'::mood; ALTER TABLE t ADD PRIMARY KEY (id); CREATE TABLE gone AS TABLE t")
		for range 2 {
			r.must(r.begin(r.table("t")))
			r.must(r.begin(r.table("gone")))
			r.expect("SELECT to_regclass('t')", "")
		}
		r.follow("DROP TABLE gone")
		r.must(r.finish(r.table("t")))
		r.requireEqual()
	})
}

func TestUnfinishedLoadsAreUndoneInAnyTransaction(t *testing.T) {
	eachPair(t, false, func(r *rig) {
		r.start("CREATE TABLE stale (id int); CREATE TABLE own (id int)")
		r.exec(r.source, plainSchema+"; CREATE FUNCTION fits(t) RETURNS bool RETURN true; ALTER TABLE t ADD CHECK (fits(t))")
		r.seen = r.look()
		for id, s := range r.seen {
			if r.tables[id] == nil {
				r.tables[id] = &apply.Table{Listing: lcr.Listing{ID: id, Name: s.definition.Name}}
			}
			r.must(r.begin(r.tables[id]))
		}
		r.must(r.begin(r.table("t")))
		r.exec(r.w.conn, "BEGIN")
		r.must(r.w.Forget(r.Context(), r.table("t")))
		r.commit()
		delete(r.tables, r.table("t").ID)
		r.expect("SELECT to_regclass('t')", "")
		r.follow("DROP TABLE stale, own, users, owners, t CASCADE")
		r.requireEqual()
	})
}

func TestReadersDoNotQueueBehindAChange(t *testing.T) {
	eachPair(t, false, func(r *rig) {
		r.start("CREATE TABLE t (id int)")
		r.exec(r.source, "ALTER TABLE t ADD v int")
		job, reader := r.job(), r.connect(r.w.URL, session.Settings{"statement_timeout": "30s"})
		r.exec(r.target, "BEGIN; TABLE t")
		done := make(chan error)
		go func() {
			_, err := r.w.ReviseTables(context.WithoutCancel(r.Context()), job)
			done <- err
		}()
		for waiting := false; !waiting; {
			r.must(reader.QueryRow(r.Context(), "SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 't'::regclass AND NOT granted)", pgx.QueryExecModeExec).Scan(&waiting))
		}
		r.exec(reader, "TABLE t")
		r.exec(r.target, "COMMIT")
		r.must(<-done)
		r.commit()
		r.requireEqual()
	})
}

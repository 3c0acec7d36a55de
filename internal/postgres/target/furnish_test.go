package target

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/sandbox"
)

//go:embed testdata/objects.txt
var objectChanges string

func TestObjects(t *testing.T) {
	var servers []*sandbox.Postgres
	for _, major := range []int{15, 18} {
		server, err := sandbox.StartPostgres(t.Context(), sandbox.PostgresOptions{Major: major})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(server.Close)
		servers = append(servers, server)
	}
	test := func(name string, from, to int, body func(*furnishingRig), patterns ...string) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			body(newFurnishingRig(t, servers[from], servers[to], patterns...))
		})
	}
	for _, pair := range sandbox.Versions(t, [][2]int{{0, 0}, {1, 1}, {0, 1}}) {
		test(fmt.Sprint("follow each command from ", sandbox.Majors[pair[0]], " to ", sandbox.Majors[pair[1]]), pair[0], pair[1], func(r *furnishingRig) {
			r.terse = pair[0] == 1
			followEachCommand(r)
		})
	}
	test("converge with a load", 0, 1, convergeWithALoad)
	test("outlast an older load", 1, 1, outlastAnOlderLoad)
	test("wait for a reload", 0, 0, waitForAReload)
	test("spare what is not theirs", 1, 1, spareWhatIsNotTheirs)
	test("go by the selection", 0, 0, goByTheSelection, "hr.*", "!hr.secret")
	test("stop before rows go wrong", 1, 1, stopBeforeRowsGoWrong)
	test("are shared by routes", 0, 0, shareBetweenRoutes)
	test("need no load to begin with", 0, 0, beginWithoutALoad)
	test("use a new enum's added label at once", 1, 1, func(r *furnishingRig) {
		r.load()
		r.follow("CREATE TYPE e AS ENUM ('a')", "ALTER TYPE e ADD VALUE 'b'", "CREATE VIEW v AS SELECT 'b'::e")
		r.requireEqual("one transaction")
	})
	test("take their values", 1, 1, takeSequenceValues)
}

func followEachCommand(r *furnishingRig) {
	r.unannounced("CREATE TABLE first (id int)")
	r.load()
	for line := range strings.Lines(objectChanges) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "--") {
			r.follow(strings.Split(line, " ;; ")...)
			r.requireEqual(line)
		}
	}
}

const furnished = `
	CREATE TYPE mood AS ENUM ('sad', 'glad', 'mad'); CREATE TYPE size AS (w int, h int, d int); CREATE DOMAIN code AS int CONSTRAINT low CHECK (VALUE < 9);
	CREATE FUNCTION tag() RETURNS text RETURN 'a'; CREATE FUNCTION say(mood) RETURNS text RETURN 'a';
	CREATE TABLE items (id int PRIMARY KEY, mood mood, size size, code code, tag text DEFAULT tag(), n int);
	CREATE VIEW a AS SELECT id FROM items; CREATE VIEW b AS SELECT n FROM items; CREATE VIEW c AS TABLE b;
	CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
	CREATE TRIGGER fires BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION fire();
	CREATE SCHEMA lib; CREATE SEQUENCE lib.tickets; CREATE VIEW lib.one AS SELECT 1 AS one; COMMENT ON VIEW lib.one IS 'one'`

func (r *furnishingRig) furnish() {
	r.unannounced(furnished)
	r.load()
	r.on(r.target, "INSERT INTO items VALUES (1, 'sad', (1, 2, 3), 8)")
}

// reload has the tables loaded again, which leaves them empty.
func (r *furnishingRig) reload() {
	r.Helper()
	for _, table := range r.tables {
		table.Phase = apply.Waiting
	}
	r.load()
}

func convergeWithALoad(r *furnishingRig) {
	r.furnish()
	r.unannounced(`ALTER TYPE mood RENAME VALUE 'sad' TO 'x'; ALTER TYPE mood RENAME VALUE 'glad' TO 'sad'; ALTER TYPE mood RENAME VALUE 'x' TO 'glad';
		ALTER TYPE mood ADD VALUE 'x' BEFORE 'mad'; ALTER TYPE mood RENAME TO temper; CREATE TYPE mood AS ENUM ('new');
		ALTER TYPE size RENAME ATTRIBUTE w TO x; ALTER TYPE size RENAME ATTRIBUTE h TO w; ALTER TYPE size RENAME ATTRIBUTE x TO h;
		ALTER TYPE size DROP ATTRIBUTE d, ADD ATTRIBUTE d mood; CREATE OR REPLACE FUNCTION say(temper) RETURNS text RETURN 'b';
		ALTER VIEW a RENAME TO x; ALTER VIEW b RENAME TO a; ALTER VIEW x RENAME TO b; DROP VIEW c; CREATE VIEW c AS TABLE b;
		DROP FUNCTION tag CASCADE; CREATE FUNCTION tag() RETURNS text RETURN 'b'; ALTER TABLE items ALTER tag SET DEFAULT tag();
		ALTER TRIGGER fires ON items RENAME TO burns; ALTER FUNCTION fire SET SCHEMA lib; ALTER FUNCTION lib.fire RENAME TO burn;
		ALTER SCHEMA lib RENAME TO shelf; CREATE SCHEMA lib; ALTER SEQUENCE shelf.tickets CYCLE; COMMENT ON VIEW shelf.one IS NULL;
		CREATE TABLE late (id int)`)
	r.load()
	r.requireEqual("a load")
	r.expect("SELECT (mood, (size).h, (size).d) FROM items", "(glad,1,)")
}

func outlastAnOlderLoad(r *furnishingRig) {
	r.terse = true
	r.furnish()
	r.unannounced("CREATE TABLE late (id int); CREATE VIEW doomed AS SELECT 1; CREATE VIEW of_late AS TABLE late")
	r.known = r.read(r.source)
	older := r.known
	r.follow("DROP VIEW doomed, c", "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "ALTER VIEW a RENAME TO z",
		"CREATE VIEW young AS SELECT 1", "ALTER SCHEMA lib RENAME TO shelf", "COMMENT ON TABLE items IS 'new'")
	r.loadAsOf(older)
	r.requireEqual("an older load")
}

func waitForAReload(r *furnishingRig) {
	r.furnish()
	r.follow("ALTER TYPE mood RENAME TO old", "CREATE TYPE mood AS ENUM ('sad')", "DROP FUNCTION say",
		"!ALTER TABLE items ALTER mood TYPE mood USING mood::text::mood", "DROP TYPE old", "CREATE TYPE old AS (n int)",
		"ALTER DOMAIN code ADD CONSTRAINT lower CHECK (VALUE < 5)", "ALTER DOMAIN code DROP CONSTRAINT low",
		"ALTER TABLE items ADD extra int", "CREATE VIEW of_extra AS SELECT extra FROM items",
		"CREATE OR REPLACE VIEW b AS SELECT extra AS n FROM items", "COMMENT ON COLUMN items.extra IS 'extra'")
	r.expect("SELECT pg_typeof(mood)::text ~ '^old_former_' FROM items", "true")
	r.expect("SELECT (to_regclass('old'), to_regclass('of_extra'), (SELECT count(*) FROM pg_constraint WHERE contypid = 'code'::regtype))", "(old,,0)")
	r.log.Reset()
	r.load()
	r.requireEqual("the reload")

	// The reload lifts a view that it cannot put back.
	r.follow("!ALTER TABLE items ADD other int", "CREATE OR REPLACE VIEW b AS SELECT other AS n FROM items", "ALTER TABLE items DROP extra CASCADE")
	r.load()
	r.requireEqual("a reload that drops a column")
}

func spareWhatIsNotTheirs(r *furnishingRig) {
	r.on(r.target, "CREATE SCHEMA lib; CREATE TABLE lib.mine (id int); CREATE EXTENSION citext")
	r.unannounced("CREATE EXTENSION citext; CREATE MATERIALIZED VIEW counted AS SELECT 1 AS n")
	r.furnish()
	r.follow("DROP MATERIALIZED VIEW counted", "CREATE MATERIALIZED VIEW counted AS SELECT count(n) FROM items")
	r.on(r.target, "CREATE VIEW on_c AS TABLE c; GRANT SELECT ON a, counted TO PUBLIC; INSERT INTO items (id, n) VALUES (2, 2); DROP FUNCTION say")
	r.follow("DROP SCHEMA lib CASCADE", "DROP EXTENSION citext", "DROP VIEW c", "CREATE VIEW c AS SELECT 'new' AS c",
		"=ALTER TABLE items RENAME n TO m", "=ALTER TABLE items RENAME TO goods", "CREATE OR REPLACE VIEW a AS SELECT id, m FROM goods",
		"CREATE OR REPLACE FUNCTION say(mood) RETURNS text RETURN 'b'", "CREATE OR REPLACE FUNCTION tag() RETURNS text SECURITY DEFINER RETURN 'b'")
	r.expect("SELECT (to_regclass('lib.mine'), to_regclass('lib.one'), to_regtype('citext'), to_regproc('say'))", "(lib.mine,,citext,)")
	r.expect("SELECT ((TABLE c), (SELECT sum(n) FROM on_c), (TABLE counted), (SELECT sum(m) FROM a))", "(new,2,0,2)")
	r.expect("SELECT has_table_privilege('public', 'a', 'SELECT') AND has_table_privilege('public', 'counted', 'SELECT')", "true")
	r.expect("SELECT (tag(), prosecdef) FROM pg_proc WHERE proname = 'tag'", "(b,f)")

	// The target keeps the table.
	r.follow("DROP SCHEMA public CASCADE")
	r.expect("SELECT (to_regtype('mood'), to_regclass('a'))", "(mood,)")
	r.on(r.target, "DROP VIEW on_c; DROP TABLE lib.mine, goods CASCADE")
	r.follow("CREATE SCHEMA other")
	r.expect("SELECT (to_regtype('mood'), to_regnamespace('lib'), to_regnamespace('public'))", "(,,public)")
}

func goByTheSelection(r *furnishingRig) {
	const views = "SELECT string_agg(oid::regclass::text, ' ' ORDER BY oid::regclass::text) FROM pg_class WHERE relkind = 'v' AND oid >= 16384 AND relnamespace::regnamespace::text <> 'millrace'"
	r.on(r.target, "CREATE VIEW namesake AS SELECT 'mine' AS whose")
	r.unannounced(`CREATE SCHEMA hr; CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE size AS (w int); CREATE TABLE hr.staff (mood mood, size size);
		CREATE TABLE unselected (id int); CREATE VIEW namesake AS SELECT 'theirs' AS whose; CREATE VIEW outside AS SELECT 1; CREATE VIEW hr.inside AS SELECT 1 AS id`)
	r.load()
	r.follow("CREATE VIEW hr.secret AS SELECT 1", "CREATE VIEW hr.mixed AS TABLE unselected", "CREATE OR REPLACE VIEW namesake AS SELECT 'new' AS whose",
		"ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "CREATE TYPE unit AS ENUM ('m')", "ALTER TYPE size ADD ATTRIBUTE unit unit")
	r.expect("SELECT ('blue'::mood, '(1,m)'::size, (TABLE namesake))", `(blue,"(1,m)",mine)`)
	r.expect(views, "hr.inside namesake")
	r.follow("ALTER VIEW outside SET SCHEMA hr", "ALTER VIEW hr.secret RENAME TO open", "CREATE SCHEMA attic", "ALTER VIEW hr.inside SET SCHEMA attic", "DROP VIEW namesake")
	r.expect(views, "attic.inside hr.open hr.outside namesake")
	if r.log.Len() > 0 {
		r.Error(r.log)
	}
	r.follow("CREATE OR REPLACE VIEW attic.inside AS TABLE unselected")
	if !strings.Contains(r.log.String(), "keeps its former definition") {
		r.Errorf("a view that cannot follow is not warned of: %s", r.log)
	}
}

func stopBeforeRowsGoWrong(r *furnishingRig) {
	r.furnish()
	r.on(r.target, "ALTER TYPE mood ADD VALUE 'blue'; CREATE TYPE pair AS (a int); CREATE TABLE mine (p pair); CREATE TYPE taken AS ()")
	r.follow("CREATE TYPE pair AS (a int)")
	for _, command := range []string{"ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "ALTER TYPE pair ALTER ATTRIBUTE a TYPE text", "ALTER TYPE size RENAME TO taken"} {
		if err := r.try(command); !retry.IsFinal(err) || !strings.Contains(err.Error(), "start again") {
			r.Errorf("%s gives %v", command, err)
		}
	}
}

func shareBetweenRoutes(r *furnishingRig) {
	r.unannounced(strings.ReplaceAll(furnished, "CREATE TRIGGER fires BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION fire();", ""))
	other := *r
	other.tables = map[lcr.TableID]*apply.Table{}
	other.open(&Target{URL: r.w.URL, Site: "replica", Pipeline: "other", From: "prod"})
	r.load()
	r.must(other.w.Remember(r.ctx, &lcr.Furniture{Pieces: r.known.pieces}, r.lsn))
	other.follow()
	for _, command := range []string{
		"ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "ALTER TYPE mood ADD VALUE 'sad'", "ALTER TYPE mood RENAME TO temper",
		"ALTER TYPE size ADD ATTRIBUTE x int, DROP ATTRIBUTE h", "ALTER TYPE size RENAME ATTRIBUTE w TO h", "ALTER DOMAIN code RENAME CONSTRAINT low TO small",
		"ALTER SCHEMA lib RENAME TO shelf", "ALTER VIEW shelf.one RENAME one TO two", "ALTER FUNCTION say RENAME TO tell", "CREATE VIEW new AS SELECT 1", "DROP VIEW new",
	} {
		other.known = r.known
		at := r.lsn
		r.follow(command)
		if command == "DROP VIEW new" {
			r.expect("SELECT to_regclass('new')", "new")
		}
		_, err := other.w.ReviseObjects(r.ctx, other.difference(r.known, command), at, other.furnishing())
		r.must(err)
		other.follow()
		r.requireEqual(command)
	}
}

func beginWithoutALoad(r *furnishingRig) {
	r.furnish()
	r.on(r.target, "TRUNCATE millrace.pieces, millrace.furniture")
	r.follow("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "ALTER TYPE size RENAME ATTRIBUTE w TO width", "ALTER DOMAIN code DROP CONSTRAINT low", "ALTER FUNCTION tag RENAME TO label")
	r.requireEqual("changes of what a table needs")
}

func takeSequenceValues(r *furnishingRig) {
	r.furnish()
	revision := int64(0)
	advance := func(name string, last int64) {
		revision++
		s := lcr.Sequence{Name: lcr.Name{Schema: "public", Table: name}, Last: last, Called: true, Revision: revision}
		r.must(r.source.QueryRow(r.ctx, `SELECT oid::int8, coalesce(refobjid::int8, 0), coalesce(refobjsubid, 0) FROM pg_class
			LEFT JOIN pg_depend ON objid = oid AND deptype IN ('a', 'i') WHERE relname = $1`, name).Scan(&s.ID, &s.Table, &s.Column))
		r.must(r.w.Advance(r.ctx, []lcr.Sequence{s}))
		r.commit()
		r.expect("SELECT last_value FROM "+name, fmt.Sprint(last))
	}
	r.follow("CREATE SEQUENCE free", "=CREATE TABLE counted (a serial)", "=ALTER TABLE items ADD b int GENERATED ALWAYS AS IDENTITY")
	advance("free", 5)
	advance("counted_a_seq", 6)
	advance("items_b_seq", 7)
	r.follow("ALTER SEQUENCE free RENAME TO old", "CREATE SEQUENCE free")
	advance("free", 2)
	advance("old", 50)
	r.follow("DROP SEQUENCE old", "CREATE SEQUENCE old", "ALTER SEQUENCE free RESTART 100 MINVALUE 100 START 100")
	r.reload()
	r.expect("SELECT (old.last_value, free.last_value) FROM old, free", "(1,100)")
}

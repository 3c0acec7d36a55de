package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// furnishedShop has objects whose names sort against the order in which they must be created.
const furnishedShop = `
	CREATE EXTENSION citext;
	CREATE SCHEMA "Empty one"; COMMENT ON SCHEMA "Empty one" IS 'it''s empty';
	CREATE TYPE mood AS ENUM ('sad', 'glad'); COMMENT ON TYPE mood IS 'unused';
	CREATE DOMAIN positive AS int CONSTRAINT above CHECK (VALUE > 0); COMMENT ON CONSTRAINT above ON DOMAIN positive IS 'no zero';
	CREATE FUNCTION tag() RETURNS text LANGUAGE sql AS 'SELECT ''new'''; COMMENT ON FUNCTION tag() IS 'a table needs it';
	CREATE TABLE audit (id serial PRIMARY KEY, item int REFERENCES items, tag text DEFAULT tag());
	COMMENT ON TABLE audit IS 'who \ what'; COMMENT ON COLUMN audit.item IS 'sold'; COMMENT ON INDEX audit_pkey IS 'index';
	COMMENT ON CONSTRAINT audit_item_fkey ON audit IS 'key'; COMMENT ON SEQUENCE audit_id_seq IS 'numbers';
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.audit (item) VALUES (NEW.id); RETURN NEW; END';
	CREATE TRIGGER noted AFTER UPDATE OF stock ON items FOR EACH ROW WHEN (OLD.stock <> NEW.stock) EXECUTE FUNCTION note();
	CREATE TRIGGER eager AFTER UPDATE ON items FOR EACH ROW EXECUTE FUNCTION note(); ALTER TABLE items ENABLE ALWAYS TRIGGER eager;
	CREATE CONSTRAINT TRIGGER idle AFTER UPDATE ON items DEFERRABLE FOR EACH ROW EXECUTE FUNCTION note(); ALTER TABLE items DISABLE TRIGGER idle;
	COMMENT ON TRIGGER noted ON items IS 'audits';
	CREATE TABLE events (id int) PARTITION BY LIST (id); COMMENT ON TABLE events IS 'parent';
	CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1); CREATE TABLE events_2 PARTITION OF events DEFAULT;
	CREATE TRIGGER spread AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION note(); ALTER TABLE events_2 DISABLE TRIGGER spread;
	CREATE VIEW z_stocked WITH (security_barrier) AS SELECT * FROM items WHERE stock > 0 WITH CHECK OPTION;
	ALTER VIEW z_stocked ALTER stock SET DEFAULT 1; COMMENT ON COLUMN z_stocked.stock IS 'left';
	CREATE FUNCTION y_stocked() RETURNS SETOF z_stocked BEGIN ATOMIC SELECT * FROM z_stocked; END;
	CREATE AGGREGATE x_total(int) (sfunc = int4pl, stype = int, initcond = 0, msfunc = int4pl, minvfunc = int4mi, mstype = int, minitcond = 0);
	CREATE AGGREGATE x_rows(*) (sfunc = int8inc, stype = int8, initcond = 0); COMMENT ON AGGREGATE x_rows(*) IS 'counts';
	CREATE AGGREGATE x_rank(VARIADIC "any" ORDER BY VARIADIC "any")
		(sfunc = ordered_set_transition_multi, stype = internal, finalfunc = rank_final, finalfunc_extra, hypothetical);
	CREATE MATERIALIZED VIEW w_counted AS SELECT x_rows(*) AS n, x_total(id) AS ids FROM y_stocked(); CREATE UNIQUE INDEX ON w_counted (n);
	CREATE MATERIALIZED VIEW v_unfilled AS SELECT * FROM events WITH NO DATA;
	CREATE VIEW a_counted AS SELECT n::int AS id FROM w_counted; COMMENT ON VIEW a_counted IS 'last';
	CREATE TRIGGER instead INSTEAD OF INSERT ON a_counted FOR EACH ROW EXECUTE FUNCTION note();
	CREATE PROCEDURE restock(n int DEFAULT 5) LANGUAGE sql AS 'UPDATE items SET stock = n';`

// catalogued describes a database's objects beside its tables.
const catalogued = `
	SELECT * FROM (
		SELECT concat_ws(' ', oid::regclass, relkind, relispopulated, reloptions, pg_get_viewdef(oid)) FROM pg_class
			WHERE relkind IN ('v', 'm') AND oid >= 16384 AND relnamespace::regnamespace::text <> 'millrace'
		UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
		UNION ALL SELECT adrelid::regclass || pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid::regclass::text !~ '^millrace'
		UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc WHERE prokind <> 'a' AND oid >= 16384
		UNION ALL SELECT concat(aggfnoid::regprocedure, to_jsonb(a) - 'aggtranstype') FROM pg_aggregate a WHERE aggfnoid::text ~ '^x_'
		UNION ALL SELECT concat(pg_get_triggerdef(oid), tgenabled = 'D') FROM pg_trigger WHERE NOT tgisinternal
		UNION ALL SELECT typname FROM pg_type WHERE typnamespace = 'public'::regnamespace
		UNION ALL SELECT concat_ws(' ', identity, description) FROM pg_description, pg_identify_object(classoid, objoid, objsubid) WHERE objoid >= 16384
	) objects(line) WHERE line !~ 'millrace' ORDER BY line`

const (
	viewsAndRoutines = `SELECT string_agg(name, ' ' ORDER BY name) FROM (
		SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('v', 'm') AND oid >= 16384 AND relnamespace::regnamespace::text <> 'millrace'
		UNION ALL SELECT oid::regproc::text FROM pg_proc WHERE oid >= 16384) objects(name)`
	triggers = "SELECT string_agg(tgname, ' ' ORDER BY tgname) FROM pg_trigger WHERE NOT tgisinternal"
)

func TestObjectsOfAWholeDatabase(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.source.sql(furnishedShop)
		requireMentions(t, p.launch("millrace check").requireExit(0), "becomes an ordinary one", "trigger eager on public.items", "public.w_counted")
		p.startAll()
		// The audit table would differ if a trigger fired on replicated rows.
		p.requireStreaming()
		p.target.require(catalogued, p.source.sql(catalogued))
		p.target.require("TABLE w_counted", "100|5050")
		p.target.require("BEGIN; UPDATE items SET stock = 0 WHERE id = 50; SELECT count(*) FROM audit WHERE item = 50; ROLLBACK", "2")

		// What the user drops or changes stays so, and a later table brings its own objects.
		p.target.sql("DROP PROCEDURE restock; COMMENT ON TABLE audit IS 'mine'")
		p.source.sql("CREATE TABLE late (id int); CREATE VIEW of_late AS TABLE late; COMMENT ON TABLE late IS 'late'")
		p.source.sql("CREATE TABLE later (id int)")
		p.wait()
		p.target.require("SELECT to_regproc('restock'), obj_description('audit'::regclass), to_regclass('of_late')", "|mine|of_late")
	})
}

func TestLevelChoosesObjects(t *testing.T) {
	t.Parallel()
	s := servers[0]
	p := shopPipeline(t, s)
	p.source.sql(`
		CREATE SCHEMA hr; CREATE TABLE hr.staff (id int); CREATE SCHEMA util;
		CREATE FUNCTION util.twice(int) RETURNS int RETURN $1 * 2;
		CREATE FUNCTION util.spare() RETURNS int RETURN 1;
		CREATE FUNCTION util.keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM util.twice(1); RETURN NEW; END';
		CREATE FUNCTION util.hire() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO hr.staff VALUES (1); RETURN NEW; END';
		CREATE TRIGGER kept BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION util.keep();
		CREATE TRIGGER hiring BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION util.hire();
		CREATE TRIGGER on_sales BEFORE INSERT ON sales FOR EACH ROW EXECUTE FUNCTION util.keep();
		CREATE VIEW doubled AS SELECT util.twice(id) FROM items; CREATE VIEW named AS TABLE doubled;
		CREATE VIEW secret AS TABLE items; CREATE VIEW of_secret AS TABLE secret;
		CREATE VIEW mixed AS SELECT * FROM items JOIN hr.staff USING (id);
		CREATE VIEW clashing AS TABLE items; CREATE VIEW refused AS SELECT stock FROM clashing;
		GRANT SELECT ON items TO PUBLIC; CREATE POLICY mine ON sales USING (true); SELECT lo_create(0)`)
	p.target.sql("CREATE VIEW clashing AS SELECT 1 AS mine; CREATE TABLE sales (item int, sold_at timestamptz)")
	p.routes[0]["tables"] = []string{"public.*", "!public.secret"}
	narrow := s.newDatabase(t)
	p.addRoute("prod", "narrow", narrow)
	p.routes[1]["tables"] = []string{"public.items", "public.named"}

	report := p.launch("millrace check").requireExit(0)
	requireMentions(t, report, "view public.mixed (hr.staff)", "trigger hiring on public.items (hr.staff)", "view public.of_secret (public.secret)",
		"grants are not copied: public.items", "mine on public.sales", "large objects", "owners")
	if strings.Contains(report, "public.named") {
		t.Errorf("a pattern that names a view is reported:\n%s", report)
	}
	p.startAll()
	p.wait()
	p.target.require(viewsAndRoutines, "clashing doubled named util.keep util.twice")
	p.target.require(triggers+"; TABLE clashing", "kept\n1")
	narrow.require(viewsAndRoutines, "doubled named util.keep util.twice")
	narrow.require(triggers, "kept")
	requireMentions(t, p.running["apply"].Output(), "view public.refused")
}

func TestObjectsOfTablesThatRulesChange(t *testing.T) {
	t.Parallel()
	p := shopPipeline(t, servers[1])
	p.source.sql(`CREATE TABLE orders (id serial PRIMARY KEY, card text, total int); INSERT INTO orders (total) VALUES (1), (2);
		COMMENT ON TABLE orders IS 'orders'; COMMENT ON COLUMN orders.card IS 'card'; COMMENT ON COLUMN orders.total IS 'total';
		CREATE VIEW totals AS SELECT total FROM orders; CREATE VIEW of_items AS TABLE items;
		CREATE FUNCTION next_order() RETURNS bigint LANGUAGE sql AS $$SELECT nextval('orders_id_seq')$$`)
	p.routes[0]["rules"] = []settings{
		{"table": "public.orders", "to": "archive.bought", "drop": []string{"card"}, "rename": settings{"id": "number", "total": "amount"}},
		{"table": "public.items", "where": "id < 50"},
	}
	requireMentions(t, p.launch("millrace check").requireExit(0), "rules change", "view public.totals (public.orders)", "public.next_order()")
	p.startAll()
	p.wait()
	p.target.require(viewsAndRoutines, "of_items")
	p.target.require("SELECT description FROM pg_description WHERE objoid = 'archive.bought'::regclass ORDER BY 1", "orders\ntotal")
	p.target.require("INSERT INTO archive.bought DEFAULT VALUES RETURNING number", "3")
}

func TestObjectsGainNoRights(t *testing.T) {
	t.Parallel()
	p := shopPipeline(t, servers[1])
	author, _ := p.source.newRole()
	p.source.sql(fmt.Sprintf(`GRANT CREATE ON SCHEMA public TO %s; SET ROLE %[1]s;
		CREATE FUNCTION whoami() RETURNS name SECURITY DEFINER RETURN current_user;
		CREATE FUNCTION stamp() RETURNS name SECURITY DEFINER RETURN current_user;
		CREATE FUNCTION private() RETURNS int RETURN 1; REVOKE ALL ON FUNCTION private FROM PUBLIC;
		CREATE TABLE own (name name DEFAULT stamp()); CREATE VIEW of_own AS TABLE own;
		CREATE VIEW roles AS SELECT rolname FROM pg_authid; CREATE VIEW borrowed AS TABLE items`, author))
	requireMentions(t, p.launch("millrace check").requireExit(0), "SECURITY DEFINER", "public.whoami()", "view public.roles")
	p.startAll()
	p.wait()
	reader, _ := p.target.newRole()
	p.target.require("SET ROLE "+reader+"; SELECT whoami(), stamp(), has_function_privilege('private()', 'EXECUTE')", reader+"|"+reader+"|f")
	p.target.require("SELECT relname FROM pg_class WHERE 'security_invoker=true' = ANY (reloptions) ORDER BY 1", "borrowed\nroles")
}

func TestSequencesFollow(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := newPipeline(t, s.newDatabase(t), s.newDatabase(t))
		app, _ := p.source.newRole()
		var reader string
		reader, p.urls["prod"] = p.source.newRole()
		p.source.sql(fmt.Sprintf(`ALTER DATABASE %s OWNER TO %s; ALTER ROLE %s REPLICATION; GRANT %[2]s TO %[3]s; SET ROLE %[2]s;
			CREATE TABLE orders (id serial PRIMARY KEY); CREATE TABLE lines (id bigint GENERATED ALWAYS AS IDENTITY) PARTITION BY HASH (id);
			CREATE TABLE lines_0 PARTITION OF lines FOR VALUES WITH (MODULUS 1, REMAINDER 0);
			CREATE SEQUENCE "it's shared"; CREATE TABLE made (note text, id bigint DEFAULT nextval('"it''s shared"'), n serial);
			CREATE SEQUENCE down INCREMENT -1; CREATE SEQUENCE round MAXVALUE 3 CYCLE; CREATE SEQUENCE unused START 7;
			CREATE SEQUENCE still; SELECT setval('still', 9223372036854775807); CREATE SEQUENCE restarted; SELECT setval('restarted', 500)`,
			p.source.name, app, reader))
		const draw = `INSERT INTO orders DEFAULT VALUES; INSERT INTO lines DEFAULT VALUES; INSERT INTO made DEFAULT VALUES;
			SELECT nextval('down'), nextval('round') FROM generate_series(1, 2);`
		values := func(names ...string) (query string) {
			for _, name := range append(names, "orders_id_seq", "lines_id_seq", "down", "round", "unused", "still", "restarted") {
				query += "SELECT last_value, is_called FROM " + name + ";"
			}
			return query
		}
		atSource := values(`"it's shared"`, "made_n_seq")
		p.source.sql(draw)
		p.target.sql("CREATE SEQUENCE mine; CREATE TABLE made (n int DEFAULT nextval('mine'), id bigint GENERATED BY DEFAULT AS IDENTITY, note text)")
		p.startAll()
		p.wait()
		p.target.require(values("made_id_seq", "mine"), p.source.sql(atSource))

		p.source.sql(draw + "ALTER SEQUENCE restarted RESTART WITH 20")
		p.target.await(values("made_id_seq", "mine"), p.source.sql(atSource))

		// A migration's lock on one sequence holds up no other.
		migration := p.source.connect()
		_, err := migration.Exec(t.Context(), "BEGIN; DROP SEQUENCE unused")
		must(t, err)
		p.source.sql(draw)
		p.wait()
		p.target.require("SELECT last_value FROM orders_id_seq", "3")
		_, err = migration.Exec(t.Context(), "ROLLBACK")
		must(t, err)

		const written = "SELECT string_agg(xmin::text, ' ' ORDER BY sequence_id) FROM millrace.sequences"
		before := p.source.sql(written)
		p.wait()
		p.source.require(written, before)

		// A sequence that is made at both ends needs no load.
		p.target.sql("CREATE SEQUENCE newcomer")
		p.source.sql("SET ROLE " + app + "; CREATE SEQUENCE newcomer; SELECT setval('newcomer', 42)")
		p.wait()
		p.target.require("SELECT nextval('newcomer')", "43")

		second := s.newDatabase(t)
		p.stopAll()
		p.addRoute("prod", "second", second)
		p.startAll()
		p.wait()
		second.require(atSource, p.source.sql(atSource))
		p.target.require("INSERT INTO orders DEFAULT VALUES RETURNING id; INSERT INTO made DEFAULT VALUES RETURNING id, n", "4\n4|4")
	})
}

func TestTablespaceLevel(t *testing.T) {
	t.Parallel()
	p := shopPipeline(t, servers[0])
	fast, slow := uniqueName("fast"), uniqueName("slow")
	p.source.sql(fmt.Sprintf(`SET allow_in_place_tablespaces = on; CREATE TABLESPACE %s LOCATION ''; CREATE TABLESPACE %s LOCATION '';
		ALTER TABLE items SET TABLESPACE %[1]s`, fast, slow))
	p.routes[0]["tables"] = []string{"tablespace:*", "!tablespace:pg_default"}
	// While this route has every table published, only a listing tells the first that one has moved.
	p.addRoute("prod", "whole", p.source.server.newDatabase(t))
	p.startAll()
	p.wait()
	p.target.require("SELECT to_regclass('items'), to_regclass('sales')", "items|")
	loadedAt := p.status(0).table("public.items").LoadedAt

	p.source.sql(fmt.Sprintf("ALTER TABLE items SET TABLESPACE %s; ALTER TABLE sales SET TABLESPACE %[1]s", slow))
	p.requireStreaming()
	if again := p.status(0).table("public.items").LoadedAt; again != loadedAt {
		t.Errorf("a move within the selection had the table loaded again, at %s", again)
	}

	sold := p.target.sql("SELECT count(*) FROM sales")
	p.source.sql("ALTER TABLE sales SET TABLESPACE pg_default")
	p.wait()
	p.source.sell()
	p.wait()
	p.target.require("SELECT count(*) FROM sales", sold)
}

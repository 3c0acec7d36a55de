package ddl_test

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// factsOwner returns the connection of a role that owns millrace.facts and nothing else.
func (d *database) factsOwner() *pgx.Conn {
	d.t.Helper()
	conn := d.connect(d.newRole())
	d.exec("CREATE SCHEMA millrace AUTHORIZATION " + d.name)
	_, err := conn.Exec(d.t.Context(), ddl.FactsFunction)
	d.must(err)
	return conn
}

// facts asks about the rows of a query, each a catalog and an id.
func (d *database) facts(conn *pgx.Conn, addresses string) ddl.Facts {
	d.t.Helper()
	var classes, ids []uint32
	d.must(d.conn.QueryRow(d.t.Context(), "SELECT array_agg(class::oid), array_agg(id::oid) FROM ("+addresses+") a(class, id)").Scan(&classes, &ids))
	var text []byte
	d.must(conn.QueryRow(d.t.Context(), "SELECT millrace.facts($1, $2)", classes, ids).Scan(&text))
	facts, err := ddl.ParseFacts(text)
	d.must(err)
	return facts
}

func relation(name string) string {
	return "SELECT 'pg_class'::regclass, " + session.Literal(name) + "::regclass"
}

func labels(facts ddl.Facts) (asked, all string) {
	var lists [2][]string
	for _, p := range facts.Pieces {
		if lists[1] = append(lists[1], p.Label); slices.Contains(facts.Asked, p.ID) {
			lists[0] = append(lists[0], p.Label)
		}
	}
	return strings.Join(lists[0], ", "), strings.Join(lists[1], ", ")
}

func withEveryKindOfObject(t *testing.T, test func(*testing.T, *database, *pgx.Conn)) {
	for major := range servers {
		t.Run(strconv.Itoa(major), func(t *testing.T) {
			d := newDatabase(t, major)
			d.psql(readFiles(t, "testdata/objects.sql") + readFiles(t, "testdata/pieces.sql"))
			if major == 18 {
				d.psql(readFiles(t, "testdata/objects-18.sql"))
			}
			test(t, d, d.factsOwner())
		})
	}
}

func TestFactsOfEachObjectEqualTheWholeReading(t *testing.T) {
	withEveryKindOfObject(t, func(t *testing.T, d *database, conn *pgx.Conn) {
		tables := map[lcr.TableID]lcr.Table{}
		for _, table := range d.describe() {
			tables[table.ID] = table
			for i, ancestor := range table.Ancestors {
				ancestor.Ancestors = append([]lcr.Table(nil), table.Ancestors[i+1:]...)
				tables[ancestor.ID] = ancestor
			}
		}
		pieces := map[string]lcr.Piece{}
		for _, p := range d.pieces() {
			pieces[p.Key] = p
		}
		// Nothing of the caller's session may show.
		_, err := conn.Exec(t.Context(), `SET search_path = lib, public; SET datestyle = 'German'; SET intervalstyle = iso_8601; SET timezone = 'Asia/Tokyo';
			SET bytea_output = escape; SET extra_float_digits = -5; SET quote_all_identifiers = on; SET standard_conforming_strings = off;
			CREATE TEMP TABLE pg_depend (); CREATE TYPE pg_temp.regclass AS ()`)
		d.must(err)
		for _, asked := range pieces {
			facts := d.facts(conn, fmt.Sprintf("SELECT classid, objid FROM pg_depend WHERE objid = %d UNION SELECT tableoid, oid FROM pg_namespace WHERE oid = %[1]d", asked.ID))
			if !slices.Equal(facts.Asked, []int64{asked.ID}) {
				t.Errorf("%s: the facts are about %v", &asked, facts.Asked)
			}
			want := []lcr.Table{}
			if table, found := tables[lcr.TableID(asked.ID)]; found {
				want = append(want, table)
			}
			if !reflect.DeepEqual(facts.Tables, want) {
				t.Errorf("%s:\n got %+v\nwant %+v", &asked, facts.Tables, want)
			}
			for _, p := range facts.Pieces {
				if !reflect.DeepEqual(p, pieces[p.Key]) {
					t.Errorf("%s:\n got %+v\nwant %+v", &asked, p, pieces[p.Key])
				}
				for _, key := range slices.Concat(p.Uses, p.Mentions, []string{p.Host}) {
					if key != "" && !slices.ContainsFunc(facts.Pieces, func(other lcr.Piece) bool { return other.Key == key }) {
						t.Errorf("%s: the facts lack %s", &asked, key)
					}
				}
			}
		}
	})
}

func TestFactsOfAPartAreThoseOfItsWhole(t *testing.T) {
	withEveryKindOfObject(t, func(t *testing.T, d *database, conn *pgx.Conn) {
		d.exec("CREATE TEMP TABLE scratch (id serial PRIMARY KEY)")
		for part, want := range map[string]string{
			relation("boxes_pkey"):     "public.boxes",
			relation("renamed"):        "public.orders_new",
			relation("by_note"):        "public.orders",
			relation("orders_id_seq"):  "public.orders",
			relation("boxes_id_seq"):   "public.boxes_id_seq",
			relation("lib.pair"):       "lib.pair",
			relation("far.kept_sound"): "far.kept",
			relation("scratch_pkey"):   "",
			"SELECT tableoid, oid FROM pg_constraint WHERE conname = 'notes_box_fkey'": "far.notes",
			"SELECT tableoid, oid FROM pg_constraint WHERE conname = 'code_check'":     "lib.code",
			"SELECT tableoid, oid FROM pg_attrdef WHERE adrelid = 'crates'::regclass":  "public.crates",
			"SELECT tableoid, oid FROM pg_rewrite WHERE ev_class = 'sizes'::regclass":  "public.sizes",
			"SELECT tableoid, oid FROM pg_type WHERE typname IN ('_boxes', 'spans')":   "lib.span, public.boxes",
			"SELECT tableoid, oid FROM pg_proc WHERE proname = 'soundex'":              "fuzzystrmatch",
			"SELECT 'pg_class'::regclass, 4000000000":                                  "",
			"SELECT 0, 0 WHERE false": "",
		} {
			facts := d.facts(conn, part)
			if got, _ := labels(facts); got != want || want == "" && len(facts.Tables) > 0 {
				t.Errorf("%s gives %q and %d tables, want %q", part, got, len(facts.Tables), want)
			}
		}
		if _, all := labels(d.facts(conn, relation(`"Quoted ""Log"""`))); strings.Count(all, ",") != 1 {
			t.Errorf("a table that uses only its schema comes with %s", all)
		}
	})
}

func TestFactsKeepNoLockAndOutlastOthers(t *testing.T) {
	withEveryKindOfObject(t, func(t *testing.T, d *database, conn *pgx.Conn) {
		_, err := conn.Exec(t.Context(), "BEGIN")
		d.must(err)
		d.facts(conn, relation("far.widths")+" UNION "+relation("orders_new"))
		d.expect(fmt.Sprint("SELECT count(*) FROM pg_locks WHERE relation >= 16384 AND pid = ", conn.PgConn().PID()), "0")

		d.exec("CREATE FUNCTION count_kept() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM far.kept'", "BEGIN", "LOCK orders")
		for _, p := range d.facts(conn, "SELECT tableoid, oid FROM pg_proc WHERE proname = 'count_kept'").Pieces {
			if defined := len(p.Create) > 0; p.Name.Table == "kept" && defined || p.Name.Table == "count_kept" && !defined {
				t.Errorf("%s has the statements %q", &p, p.Create)
			}
		}
		_, err = conn.Exec(t.Context(), "SELECT millrace.facts('{1259}', ARRAY['public.orders'::regclass::oid])")
		if session.State(err) != "55P03" {
			t.Errorf("the facts of a locked table give %v", err)
		}
	})
}

// The plans are made while the catalogs are small, as in a migration that creates a whole database.
func TestFactsReadNoMoreAmongManyObjects(t *testing.T) {
	const tenant = `CREATE TYPE e@ AS ENUM ('a'); CREATE TYPE c@ AS (e e@); CREATE DOMAIN d@ AS int CHECK (VALUE > 0); CREATE TYPE r@ AS RANGE (subtype = int);
		CREATE FUNCTION f@() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM 1 FROM v@; END'; CREATE SCHEMA s@;
		CREATE TABLE t@ (id serial PRIMARY KEY, s shared, c c@, d d@, r r@, up int REFERENCES hub); COMMENT ON TABLE t@ IS 'x';
		CREATE TABLE p@ PARTITION OF parted FOR VALUES IN (@); CREATE VIEW v@ AS SELECT * FROM t@; CREATE TABLE h@ () INHERITS (t@);
		CREATE TRIGGER g AFTER INSERT ON t@ EXECUTE FUNCTION f@();`
	for major := range servers {
		t.Run(strconv.Itoa(major), func(t *testing.T) {
			d := newDatabase(t, major)
			conn := d.factsOwner()
			d.exec("CREATE DOMAIN shared AS text", "CREATE TABLE hub (id int PRIMARY KEY)", "CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id)",
				strings.ReplaceAll(tenant, "@", "0"), "ANALYZE")
			// This reads no catalog itself.
			fetched := d.value(`SELECT format('SELECT json_object_agg(key, pg_stat_get_xact_tuples_returned(value::oid)) FROM json_each_text(%L)',
				json_object_agg(relname, oid)) FROM pg_class WHERE oid < 16384 AND relkind IN ('r', 'i')`)
			// The server counts within a transaction, and forgets at some moment after it.
			_, err := conn.Exec(t.Context(), "BEGIN")
			d.must(err)
			rowsRead := func() (counts map[string]int) {
				const asked = "SELECT tableoid, oid FROM pg_trigger WHERE tgrelid = 't0'::regclass AND tgname = 'g' UNION SELECT tableoid, oid FROM pg_class WHERE relname IN ('t0', 'p0', 'h0')"
				d.facts(conn, asked) // fills the session's caches
				var before map[string]int
				d.must(conn.QueryRow(t.Context(), fetched).Scan(&before))
				d.facts(conn, asked)
				d.must(conn.QueryRow(t.Context(), fetched).Scan(&counts))
				for name := range counts {
					counts[name] -= before[name]
				}
				return counts
			}
			few := rowsRead()
			const tenants = 100
			for i := range tenants {
				d.exec(strings.ReplaceAll(tenant, "@", strconv.Itoa(i+1)))
			}
			for name, count := range rowsRead() {
				if count-few[name] >= tenants/2 {
					t.Errorf("it reads %d rows of %s, and read %d before", count, name, few[name])
				}
			}
		})
	}
}

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/feed/envelope"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// The readers here share no code with Millrace: Confluent's client for Python, and Apache Avro's library for Java.
func TestOthersReadEveryCase(t *testing.T) {
	t.Parallel()
	t.Run("rows", func(t *testing.T) {
		testOthersRead(t, readCases(t, "*"), "INSERT", "UPDATE", "DELETE", "TRUNCATE", "Fragment")
	})
	t.Run("schema", func(t *testing.T) {
		testOthersRead(t, readSchemaCases(t), "Listing", "Revision", "Sequence", "COMPATIBLE public.c34_profiles-value", "COMPATIBLE public.c42_pages-value")
	})
}

// testOthersRead needs the cases to bring records of those kinds.
func testOthersRead(t *testing.T, cases []rowCase, kinds ...string) {
	p := newFeedPipeline(t, newest(t).newDatabase(t), settings{})
	for _, c := range cases {
		p.source.sql(c.setup)
	}
	p.startAll()
	p.wait()
	for i, c := range cases {
		p.source.sql(c.changes)
		if i%5 == 0 {
			victim := []string{"apply", "capture", "apply", "snapshot"}[i/5%4]
			p.kill(victim)
			p.start(victim)
		}
	}
	p.wait()

	brokers := strings.Join(p.brokers, ",")
	feeds := slices.DeleteFunc(p.topics(), func(topic string) bool {
		return strings.HasPrefix(topic, p.name+".prod.") || strings.HasPrefix(topic, p.name+".lake.")
	})
	var tables []struct {
		lcr.Name
		Rows []map[string]string
	}
	must(t, json.Unmarshal([]byte(python(t, append([]string{"e2e/testdata/consumers/rebuild.py", brokers, p.registryURL()}, feeds...)...)), &tables))
	rebuilt := map[lcr.Name][]map[string]string{}
	for _, table := range tables {
		rebuilt[table.Name] = table.Rows
		if topic := envelope.Topic(p.name, table.Name); !slices.Contains(feeds, topic) {
			t.Errorf("%s has no topic %s", table.Name, topic)
		}
	}
	p.source.requireRebuilt(rebuilt)

	var counts map[string]int
	args := []string{"e2e/testdata/consumers/ReadTopics.java", brokers, p.registryURL(), "schemas", p.topic("trail"), p.topic("loads"), p.topic("requests")}
	must(t, json.Unmarshal([]byte(java(t, "java-clients", append(args, feeds...)...)), &counts))
	for _, kind := range append(kinds, "Batch", "Layout", "Inventory", "Begin", "Chunk", "End", "Done", "Request", "Key", "op r", "op c", "op u", "op d") {
		if counts[kind] == 0 {
			t.Errorf("Java has read no %s, only %v", kind, counts)
		}
	}
}

// requireRebuilt has the database read each table's texts as its own types, and compares those rows with its own.
func (d *database) requireRebuilt(rebuilt map[lcr.Name][]map[string]string) {
	t, ctx := d.t, d.t.Context()
	conn, err := session.Connect(ctx, d.url)
	must(t, err)
	defer session.Close(conn)
	// A domain is read as its base, since old rows may break its checks.
	rows, _ := conn.Query(ctx, `SELECT nspname, relname, array_remove(array_agg(attname ORDER BY attnum), NULL),
			coalesce(string_agg(quote_ident(attname) || ' ' || CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END, ', ' ORDER BY attnum), '')
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
			LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND attgenerated = '' AND NOT attisdropped LEFT JOIN pg_type t ON t.oid = atttypid
		WHERE relkind = 'r' AND relpersistence = 'p' AND nspname NOT IN ('pg_catalog', 'information_schema', 'millrace') GROUP BY 1, 2`)
	tables, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct {
		lcr.Name
		Columns    []string
		Definition string
	}])
	must(t, err)
	for _, table := range tables {
		var text []byte
		for _, row := range rebuilt[table.Name] {
			for i, column := range table.Columns {
				if i > 0 {
					text = append(text, '\t')
				}
				if value, found := row[column]; found {
					text = lcr.AppendCopy(text, []byte(value))
				} else {
					text = append(text, lcr.CopyNull...)
				}
				delete(row, column)
			}
			if text = append(text, '\n'); len(row) > 0 {
				t.Errorf("a row of %s has the further columns %v", table.Name, slices.Collect(maps.Keys(row)))
			}
		}
		delete(rebuilt, table.Name)
		_, err := conn.Exec(ctx, "DROP TABLE IF EXISTS pg_temp.rebuilt; CREATE TEMP TABLE rebuilt ("+table.Definition+")")
		must(t, err)
		if _, err = conn.PgConn().CopyFrom(ctx, strings.NewReader(string(text)), "COPY pg_temp.rebuilt FROM STDIN"); err != nil {
			t.Errorf("%s: %v", table.Name, err)
			continue
		}
		var columns []string
		for _, column := range table.Columns {
			columns = append(columns, session.Identifier(column))
		}
		var differences string
		must(t, conn.QueryRow(ctx, fmt.Sprintf(`SELECT coalesce(string_agg(format('%%s more of %%s', n, left(line, 300)), E'\n'), '') FROM (
			SELECT line, sum(n) n FROM (SELECT ROW(%s)::text line, 1 n FROM pg_temp.rebuilt UNION ALL SELECT ROW(%[1]s)::text, -1 FROM ONLY %s) r
			GROUP BY 1 HAVING sum(n) <> 0 LIMIT 6) d`, strings.Join(columns, ", "), session.Table(table.Name))).Scan(&differences))
		if differences != "" {
			t.Errorf("the feed of %s has\n%s", table.Name, differences)
		}
	}
	for name, rows := range rebuilt {
		if len(rows) > 0 {
			t.Errorf("the feed still has %d rows of %s", len(rows), name)
		}
	}
}

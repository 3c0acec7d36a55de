//go:build consumers

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/sandbox"
)

// ordersFeed is the feed of a table that has had every kind of change, with a kill in between.
func ordersFeed(t *testing.T, feed settings) *pipeline {
	t.Helper()
	const fill = `INSERT INTO orders SELECT g, 'Zoë ' || g, g * 1.25 - 30, date '1969-12-01' + g, timestamp '2024-01-01' + g * interval '1.000001 s',
		timestamptz '2024-01-01 00:00+00' + g * interval '1.000001 s', ARRAY['a', g::text] FROM generate_series(%d, %d) g;`
	feed["partitions"] = 3
	p := newFeedPipeline(t, servers[len(servers)-1].newDatabase(t), feed)
	p.source.sql(`CREATE TABLE orders (id bigint PRIMARY KEY, customer text, total numeric(12,2), due date, shipped timestamp,
		placed timestamptz, tags text[]);` + fmt.Sprintf(fill, 1, 100))
	p.startAll()
	p.wait()
	p.source.sql("TRUNCATE orders;" + fmt.Sprintf(fill, 50, 150))
	p.kill("apply")
	p.start("apply")
	p.source.sql(`UPDATE orders SET total = -total, customer = NULL WHERE id % 3 = 0;
		UPDATE orders SET id = -id WHERE id % 7 = 0; DELETE FROM orders WHERE id % 5 = 0`)
	p.wait()
	return p
}

// example returns a file of examples/, with the pipeline's addresses.
func (p *pipeline) example(name string) string {
	p.t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "examples", name))
	must(p.t, err)
	return strings.NewReplacer("localhost:9092", p.brokers[0], "http://localhost:8081", p.registryURL(),
		"shop.public.orders", p.feedTopic("orders")).Replace(string(text))
}

func requireSameLines(t *testing.T, got, want string) {
	t.Helper()
	sorted := func(text string) string {
		return strings.Join(slices.Sorted(strings.SplitSeq(strings.TrimSpace(text), "\n")), "\n")
	}
	if got, want = sorted(got), sorted(want); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestStockFlink(t *testing.T) {
	p := ordersFeed(t, settings{"format": "json"})
	p.source.sql("UPDATE orders SET shipped = 'infinity' WHERE id = 51")
	p.wait()
	table := strings.Replace(p.example("flink/orders.sql"), "'format'", "'scan.bounded.mode' = 'latest-offset', 'format'", 1)
	got := java(t, "flink", "e2e/testdata/consumers/FlinkQuery.java", table, `SELECT CONCAT_WS('|', CAST(id AS STRING), customer,
		CAST(total AS STRING), CAST(due_date AS STRING), CAST(shipped AS STRING), CAST(placed AS STRING), tags[2]) FROM orders`)
	requireSameLines(t, got, p.source.sql(`SELECT concat_ws('|', id, customer, total, due,
		trunc(extract(epoch FROM least(shipped, '9999-12-31 23:59:59.999999')) * 1e6),
		to_char(placed AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US'), tags[2]) FROM orders`))
}

func TestStockSpark(t *testing.T) {
	p := ordersFeed(t, settings{})
	p.source.sql("ALTER TABLE orders ADD note text; UPDATE orders SET note = 'new', total = 'NaN', due = 'infinity' WHERE id % 2 = 0")
	p.wait()
	got := java(t, "spark", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED", "--add-opens=java.base/java.nio=ALL-UNNAMED",
		"-Dspark.master=local[2]", "-Dspark.driver.host=127.0.0.1", "-Dspark.ui.enabled=false", "-Dspark.sql.shuffle.partitions=2",
		"-Dspark.sql.session.timeZone=UTC", "-Dspark.sql.warehouse.dir="+t.TempDir(),
		"examples/spark/Replay.java", p.brokers[0], p.registryURL(), p.feedTopic("orders"),
		`SELECT concat_ws('|', id, customer, coalesce(_exact['after.total'], string(total)), coalesce(_exact['after.due'], string(due)),
			shipped, timestamp(placed), tags[1], note) FROM feed`)
	requireSameLines(t, got, p.source.sql("SELECT concat_ws('|', id, customer, total, due, shipped, placed AT TIME ZONE 'UTC', tags[2], note) FROM orders"))
}

func TestStockClickHouse(t *testing.T) {
	p := ordersFeed(t, settings{})
	want := p.source.sql(`SELECT concat_ws('|', id, coalesce(customer, ''), trim_scale(total), due,
		to_char(placed AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')) FROM orders ORDER BY id`)
	got := consume(t, filepath.Join(installed(t, "clickhouse"), "bin", "python"), "e2e/testdata/consumers/clickhouse_query.py", t.TempDir(),
		p.example("clickhouse/orders.sql"), "SELECT concatWithSeparator('|', id, coalesce(customer, ''), total, due, placed) FROM orders FINAL ORDER BY id", want)
	requireSameLines(t, got, want)
}

// everyType has the types that the feed writes as Debezium does.
const everyType = `CREATE EXTENSION ltree; CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TABLE typed (id int, day date, at timestamp, PRIMARY KEY (id, day, at), yes boolean, i2 smallint, i8 bigint, f4 real, f8 float8,
		price numeric(12,2), free numeric, pay money, name varchar(9), code char(3), blob bytea, flag bit(1), bits bit(10), clock time,
		clock3 time(3), zoned timetz, at3 timestamp(3), instant timestamptz, instant3 timestamptz(3), instant0 timestamptz(0), span interval, uid uuid, doc jsonb, page xml, mood mood,
		path ltree, net inet, during int4range, numbers int[], words text[], pairs hstore, spot point, some_bits varbit(12));
	INSERT INTO typed VALUES (1, '1969-07-20', '2018-06-20 15:13:16.945104', true, -2, 9007199254740993, 0.1, 1e-7,
		-1234.50, 3.14159, 1234.56, 'Zoë', 'ab', '\x00ff', '1', '1000000011', '15:13:16.945104',
		'15:13:16.94', '15:13:16.94+00', '2018-06-20 15:13:16.94', '2018-06-20 15:13:16.94+02', '2018-06-20 15:13:16.94+02', '2018-06-20 15:13:16+02', '1 year 2 mons 3 days 04:05:06.78',
		'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": [1]}', '<a/>', 'glad', 'a.b', '10.0.0.1', '[1,3)', '{1,NULL}', '{a,"b c"}', 'a=>1, "b c"=>NULL', '(1.5,2)', '101')`

func TestStockDebezium(t *testing.T) {
	worker, err := sandbox.StartConnect(t.Context(), kafka.Brokers(), t.TempDir(), t.TempDir())
	must(t, err)
	defer worker.Kill()

	t.Run("sink", func(t *testing.T) {
		p := ordersFeed(t, settings{"format": "connect-json"})
		target := servers[len(servers)-1].newDatabase(t)
		db := target.connect().Config()
		must(t, worker.Create(t.Context(), "sink", map[string]string{
			"connector.class":     "io.debezium.connector.jdbc.JdbcSinkConnector",
			"connection.url":      fmt.Sprintf("jdbc:postgresql://%s:%d/%s?sslmode=disable", db.Host, db.Port, db.Database),
			"connection.username": db.User, "connection.password": db.Password,

			"topics": p.feedTopic("orders"), "consumer.override.isolation.level": "read_committed",
			"insert.mode": "upsert", "primary.key.mode": "record_key", "delete.enabled": "true",
			"schema.evolution": "basic", "collection.name.format": "${source.table}",
		}))
		defer func() { must(t, worker.DeleteAll(t.Context())) }()
		const rows = "SELECT * FROM orders ORDER BY id"
		for _, change := range []string{"", "ALTER TABLE orders ADD note text; UPDATE orders SET note = 'new' WHERE id % 2 = 0"} {
			p.source.sql(change)
			eventually(t, "the sink's table equals the source's", func() bool {
				must(t, worker.Failure(t.Context()))
				got, _ := psql(target.server, target.url, rows)
				return got == p.source.sql(rows)
			})
		}
	})

	t.Run("same records as its source", func(t *testing.T) {
		p := newFeedPipeline(t, servers[len(servers)-1].newDatabase(t), settings{"format": "connect-json"})
		p.source.sql(everyType)
		p.startAll()
		p.wait()
		db := p.source.connect().Config()
		must(t, worker.Create(t.Context(), "source", map[string]string{
			"connector.class":   "io.debezium.connector.postgresql.PostgresConnector",
			"database.hostname": db.Host, "database.port": fmt.Sprint(db.Port), "database.dbname": db.Database,
			"database.user": db.User, "database.password": db.Password, "database.sslmode": "disable",
			"plugin.name": "pgoutput", "snapshot.mode": "initial_only", "table.include.list": "public.typed", "topic.prefix": "debezium",
			"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1",
		}))
		ours, theirs := p.firstRecord(p.feedTopic("typed")), p.firstRecord("debezium.public.typed")
		for _, path := range slices.Sorted(maps.Keys(theirs)) {
			if !reflect.DeepEqual(ours[path], theirs[path]) {
				t.Errorf("%s is %v, and %v with Debezium", path, ours[path], theirs[path])
			}
		}
	})
}

// firstRecord returns the schema of each field of a record in Connect's JSON, and the values of its key and row.
func (p *pipeline) firstRecord(topic string) map[string]any {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	fetches := p.kafkaClient(kgo.ConsumeTopics(topic)).PollRecords(ctx, 1)
	must(p.t, fetches.Err())
	record, facts := fetches.Records()[0], map[string]any{}
	var walk func(path string, schema settings, value any)
	walk = func(path string, schema settings, value any) {
		name, _ := schema["name"].(string)
		facts["the type of "+path] = fmt.Sprint(schema["type"], " ", strings.TrimPrefix(name, topic), " ", schema["parameters"])
		fields, _ := schema["fields"].([]any)
		values, _ := value.(settings)
		for _, field := range fields {
			name := field.(settings)["field"].(string)
			walk(path+"."+name, field.(settings), values[name])
		}
		if fields == nil && (strings.HasPrefix(path, "key.") || strings.HasPrefix(path, "value.after.")) {
			facts[path] = value
		}
	}
	for path, text := range map[string][]byte{"key": record.Key, "value": record.Value} {
		var parsed struct{ Schema, Payload settings }
		must(p.t, json.Unmarshal(text, &parsed))
		walk(path, parsed.Schema, parsed.Payload)
	}
	return facts
}

package e2e

import (
	"strings"
	"testing"
)

// derivingPipeline has ctas: statement, and has handed over. Only a query's own rows hold the word that it spells.
func derivingPipeline(t *testing.T, s server) *pipeline {
	p := newPipeline(t, s.newDatabase(t), s.newDatabase(t))
	p.routes[0]["ctas"] = "statement"
	p.source.sql(`CREATE SCHEMA shop; CREATE TABLE shop.items (id int PRIMARY KEY, at timestamptz);
		INSERT INTO shop.items SELECT g, '2024-01-01 23:00+00' FROM generate_series(1, 100) g;
		CREATE VIEW shop.even AS SELECT id FROM shop.items WHERE id % 2 = 0`)
	return p
}

// requireLoaded checks whether rows that hold a word went through Kafka.
func (p *pipeline) requireLoaded(word string, want bool) {
	p.t.Helper()
	if got := strings.Contains(p.contents(p.topic("loads"))+p.contents(p.topic("trail")), word); got != want {
		p.t.Errorf("rows with %s crossed Kafka: %v", word, got)
	}
}

func TestCreateTableAsByStatement(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := derivingPipeline(t, s)
		p.startAll()
		p.wait()
		p.stop("apply")
		p.source.sql(`SET search_path = shop; SET timezone = 'Asia/Tokyo';
			BEGIN;
			DELETE FROM items WHERE id > 90;
			CREATE TABLE days AS SELECT id, at::date, upper('derived') FROM items;
			DELETE FROM items WHERE id > 80;
			SELECT id, upper INTO picked FROM days JOIN even USING (id);
			COMMIT;
			INSERT INTO picked VALUES (0, 'later')`)
		p.start("apply")
		p.requireInStep()
		p.requireLoaded("DERIVED", false)
		p.target.require("SELECT count(*) FROM pg_class WHERE relnamespace = 'shop'::regnamespace AND relacl IS NOT NULL", "0")
	})
}

func TestCreateTableAsFallsBackToRows(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := derivingPipeline(t, s)
		p.routes[0]["tables"] = []string{"shop.*"}
		p.source.sql("CREATE TABLE private AS SELECT 1 AS id")
		p.target.sql("CREATE TABLE private AS SELECT 1 AS id")
		p.startAll()
		p.wait()
		p.target.sql("DELETE FROM shop.items WHERE id = 100; CREATE TABLE shop.g (y int, x int)")
		p.source.sql(`CREATE TABLE shop.a AS SELECT random(), upper('random');
			CREATE TABLE shop.b AS SELECT id, upper('differing') FROM shop.items;
			CREATE TEMP TABLE scratch AS SELECT 1; CREATE TABLE shop.c AS SELECT upper('failing') FROM scratch;
			DO $$ BEGIN CREATE TABLE shop.d AS SELECT upper('block'); END $$;
			CREATE TABLE shop.e AS SELECT upper('forbidden') FROM private;
			CREATE TABLE shop.f AS SELECT upper('escaping') FROM private WHERE set_config('role', 'none', true) = 'none';
			CREATE TABLE shop.g AS SELECT 1 AS x, 2 AS y`)
		p.wait()
		p.target.require("SELECT x, y FROM shop.g", "1|2")
		for _, table := range "abcdef" {
			p.requireSameRows("TABLE shop."+string(table), "TABLE shop."+string(table))
		}
		for _, word := range []string{"RANDOM", "DIFFERING", "FAILING", "BLOCK", "FORBIDDEN", "ESCAPING"} {
			p.requireLoaded(word, true)
		}
		requireMentions(t, p.running["apply"].Output(), "gives 99 rows on the target", "permission denied for table private")
	})
}

func TestCheckPrintsTheRoleForQueries(t *testing.T) {
	p := derivingPipeline(t, servers[len(servers)-1])
	var writer string
	writer, p.urls["replica"] = p.target.newRole()
	p.target.sql("GRANT CREATE ON DATABASE " + p.target.name + " TO " + writer + "; GRANT SET ON PARAMETER session_replication_role TO " + writer)
	p.startAll()
	p.wait()
	p.source.sql("CREATE TABLE shop.a AS SELECT upper('without') FROM shop.items")
	p.wait()
	for line := range strings.Lines(p.run("millrace check")) {
		if strings.Contains(line, "CREATE ROLE") {
			p.target.sql(line)
		}
	}
	p.source.sql("CREATE TABLE shop.b AS SELECT upper('granted') FROM shop.items")
	p.requireInStep()
	p.requireLoaded("WITHOUT", true)
	p.requireLoaded("GRANTED", false)
}

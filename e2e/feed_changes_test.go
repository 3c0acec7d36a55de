package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Each table starts with the rows (1, 'a', 10) and (2, 'b', 20), whose records come first.
var feedMigrations = []struct {
	table, key, change string
	ops                map[string]string // by topic
}{
	{"added", "PRIMARY KEY", "ALTER TABLE added ADD extra int; UPDATE added SET extra = 1 WHERE id = 1",
		map[string]string{"added": "r1 u1 r2"}},
	{"trimmed", "", "ALTER TABLE trimmed DROP n; DELETE FROM trimmed WHERE id = 1",
		map[string]string{"trimmed": "r1 d1 r2"}},
	{"filled", "PRIMARY KEY", "ALTER TABLE filled ADD extra int DEFAULT 5",
		map[string]string{"filled": "r1 u1 r2 u2"}},
	{"revived", "PRIMARY KEY", "ALTER TABLE revived DROP n; ALTER TABLE revived ADD n int",
		map[string]string{"revived": "r1 r1 r2 r2"}},
	{"relabelled", "PRIMARY KEY", "BEGIN; ALTER TABLE relabelled RENAME n TO m; DELETE FROM relabelled WHERE id = 2; COMMIT",
		map[string]string{"relabelled": "r1 r1 r2 d2"}},
	{"retyped", "PRIMARY KEY", "BEGIN; ALTER TABLE retyped ALTER name TYPE int USING 7; DELETE FROM retyped WHERE id = 2; COMMIT",
		map[string]string{"retyped": "r1 r1 r2 d2"}},
	{"rekeyed", "PRIMARY KEY", "ALTER TABLE rekeyed DROP CONSTRAINT rekeyed_pkey, ADD PRIMARY KEY (name)",
		map[string]string{"rekeyed": "r1 d1 r1 r2 d2 r2"}},
	{"keyed", "", "ALTER TABLE keyed ADD PRIMARY KEY (id)",
		map[string]string{"keyed": "r1 d1 r1 r2 d2 r2"}},
	{"unkeyed", "PRIMARY KEY", "ALTER TABLE unkeyed DROP CONSTRAINT unkeyed_pkey",
		map[string]string{"unkeyed": "r1 d1 r1 r2 d2 r2"}},
	{"renamed", "PRIMARY KEY", "ALTER TABLE renamed RENAME TO moved",
		map[string]string{"renamed": "r1 d1 r2 d2", "moved": "r1 r2"}},
	{"dropped", "PRIMARY KEY", "DROP TABLE dropped; CREATE TABLE born (id int PRIMARY KEY); INSERT INTO born VALUES (1)",
		map[string]string{"dropped": "r1 d1 r2 d2", "born": "c1"}},
	{"swapped", "PRIMARY KEY", `BEGIN; CREATE TABLE next (LIKE swapped INCLUDING ALL); INSERT INTO next VALUES (2, 'c', 0), (3, 'd', 0);
		ALTER TABLE swapped RENAME TO former; ALTER TABLE next RENAME TO swapped; COMMIT`,
		map[string]string{"former": "r1 r2", "next": "c2 d2 c3 d3"}},
}

func TestFeedFollowsMigrations(t *testing.T) {
	s := newest(t)
	for _, format := range []string{"avro", "json"} {
		t.Run(format, func(t *testing.T) {
			p := newFeedPipeline(t, s.newDatabase(t), settings{"format": format})
			var setup, changes strings.Builder
			for _, m := range feedMigrations {
				fmt.Fprintf(&setup, "CREATE TABLE %s (id int %s, name text, n int); INSERT INTO %[1]s VALUES (1, 'a', 10), (2, 'b', 20);", m.table, m.key)
				changes.WriteString(m.change + ";\n")
			}
			p.source.sql(setup.String())
			p.startAll()
			p.wait()
			p.stop("apply")
			p.source.sql(changes.String())
			p.awaitCaptured()
			p.start("apply")
			p.requireCompared()
			for _, m := range feedMigrations {
				for table, ops := range m.ops {
					p.consume(table).requireOps(ops)
				}
			}
			for table := range strings.Lines(p.source.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")) {
				p.consume(strings.TrimSpace(table)).requireEqualTo(table)
			}
			if keyed, unkeyed := p.topicSetting("keyed", "cleanup.policy"), p.topicSetting("unkeyed", "cleanup.policy"); keyed != "compact" || unkeyed != "delete" {
				t.Errorf("the policies are %s and %s", keyed, unkeyed)
			}
		})
	}
}

func TestFeedCommands(t *testing.T) {
	p := newFeedPipeline(t, newest(t).newDatabase(t), settings{"format": "json", "topic_settings": settings{"max.message.bytes": 20_000}})
	p.source.sql(`CREATE TABLE notes (id int PRIMARY KEY, body text); INSERT INTO notes VALUES (1, 'a'), (2, 'b'), (3, 'c');
		CREATE TABLE tags (id int); INSERT INTO tags VALUES (1), (1), (2)`)
	p.run("millrace prepare")
	p.startAll()
	p.wait()
	requireMentions(t, p.launch("millrace teardown --yes").requireExit(1), "stop it first")

	// A row that is too large stops the route after what came before it.
	p.stop("apply")
	p.source.sql("INSERT INTO notes VALUES (4, 'd'); BEGIN; INSERT INTO tags VALUES (3); INSERT INTO notes VALUES (5, repeat('x', 30000)); COMMIT")
	p.awaitCaptured()
	p.start("apply")
	p.requireStop("apply", "(id)=(5)", "public.notes", "max.message.bytes=20000")
	requireMentions(t, p.status(1).Routes[0].Error, "(id)=(5)")
	p.consume("notes").requireOps("r1 r2 r3 c4")
	p.consume("tags").requireOps("r1 r1 r2")
	p.setTopic("notes", "max.message.bytes", "50000")
	p.start("apply")
	p.running["apply"].awaitOutput("streaming")
	p.wait()

	// After a teardown the topics stay, and miss some changes.
	p.stopAll()
	p.run("millrace teardown --yes")
	p.source.sql("DELETE FROM notes WHERE id > 2; DELETE FROM tags WHERE ctid = '(0,1)'; INSERT INTO tags VALUES (4)")
	requireMentions(t, p.launch("millrace check").requireExit(1), p.feedTopic("notes")+" already holds records")
	p.startAll()
	p.requireStop("apply", "already holds records", "millrace instantiate")
	p.run("millrace instantiate --all")
	p.start("apply")
	p.running["apply"].awaitOutput("streaming")
	p.requireCompared()
	p.consume("notes").requireOps("r1 r1 r2 r2 r3 d3 c4 d4 c5 d5")
	p.consume("tags").requireOps("r1 r1 d1 r2 c3 r4")

	// Someone deletes one topic, and loses the start of another.
	p.stop("apply")
	p.expire(p.feedTopic("tags"))
	_, err := kadm.NewClient(p.kafkaClient()).DeleteTopic(t.Context(), p.feedTopic("notes"))
	must(t, err)
	eventually(t, "status misses the topic", func() bool { return p.status(0).table("public.notes").State == "missing" })
	p.start("apply")
	p.wait()
	requireMentions(t, p.launch("millrace repair").requireExit(1), "public.notes: equal", "public.tags: not repaired", "millrace instantiate")
	p.run("millrace instantiate --all")
	p.requireCompared()
	p.consume("notes").requireOps("r1 r2")

	p.stop("apply")
	p.feed["format"] = "connect-json"
	p.source.sql("INSERT INTO tags VALUES (5)")
	p.start("apply")
	p.requireStop("apply", "another `format`")
}

func TestFeedOfChangesOnly(t *testing.T) {
	p := newFeedPipeline(t, newest(t).newShop(t), settings{"format": "connect-json"})
	p.routes[0]["instantiate"], p.routes[0]["tables"] = "objects", []string{"public.sales"}
	p.startAll()
	p.wait()
	p.source.sql("INSERT INTO sales VALUES (1); ALTER TABLE sales ADD id int DEFAULT 7; INSERT INTO sales VALUES (2)")
	p.wait()
	p.consume("sales").requireOps("c c7")
}

func TestFeedFromAPositionWithKeptTopics(t *testing.T) {
	p := newFeedPipeline(t, newest(t).newDatabase(t), settings{"format": "json"})
	p.routes[0]["schema_changes"] = "keep"
	p.source.sql("CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE gone (id int PRIMARY KEY)")
	p.run("millrace prepare")
	p.source.sql("INSERT INTO items VALUES (1)")
	at := p.source.sql("SELECT pg_current_wal_lsn()")
	p.source.sql("INSERT INTO items VALUES (2); INSERT INTO gone VALUES (3)")
	p.run("millrace instantiate --all --at " + at)
	p.startAll()
	p.wait()
	p.source.sql("DROP TABLE gone")
	p.wait()
	p.consume("items").requireOps("c2")
	p.consume("gone").requireOps("c3")

	// The first prefix's topic misses a change, and is then used again.
	for _, prefix := range []string{p.name + "_other", p.name} {
		p.stop("apply")
		p.feed["topic_prefix"] = prefix
		p.start("apply")
		p.wait()
		p.source.sql("DELETE FROM items WHERE id = 2")
		p.wait()
	}
	p.consume("items").requireOps("r1 c2 d2")
}

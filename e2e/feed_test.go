package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/sandbox"
)

// newFeedPipeline has one route, from site prod to the feed lake. An Avro feed serves its own registry unless it names one.
func newFeedPipeline(t *testing.T, source *database, feed settings) *pipeline {
	t.Helper()
	p := newPipeline(t, source, source)
	delete(p.urls, "replica")
	p.target, p.feed, p.routes[0]["to"] = nil, feed, "lake"
	if (feed["format"] == nil || feed["format"] == "avro") && feed["registry"] == nil {
		port, err := sandbox.FreePort()
		must(t, err)
		feed["serve_registry"] = fmt.Sprint("127.0.0.1:", port)
	}
	return p
}

func (p *pipeline) registryURL() string { return fmt.Sprint("http://", p.feed["serve_registry"]) }

// feedTopic is that of a table in schema public.
func (p *pipeline) feedTopic(table string) string { return p.name + ".public." + table }

// newest is the server for tests that no version of PostgreSQL bears on.
func newest(t *testing.T) server {
	t.Parallel()
	return servers[len(servers)-1]
}

// requireCompared waits for the feed, and has `millrace compare` find every table equal.
func (p *pipeline) requireCompared() {
	p.t.Helper()
	p.wait()
	if report := p.run("millrace compare"); !strings.Contains(report, ": equal") || strings.Contains(report, "cannot be brought") {
		p.t.Fatalf("compare has not vouched for the feed:\n%s", report)
	}
}

func TestFeedRows(t *testing.T) {
	s, cases := newest(t), readCases(t, "*")
	for _, format := range []string{"avro", "json"} {
		t.Run(format, func(t *testing.T) {
			p := newFeedPipeline(t, s.newDatabase(t), settings{"format": format, "partitions": 2})
			for _, c := range cases {
				p.source.sql(c.setup)
			}
			deliveries["backlog"](p, cases)
			p.requireCompared()
		})
	}
}

func TestFeedRecords(t *testing.T) {
	p := newFeedPipeline(t, newest(t).newDatabase(t), settings{"partitions": 3})
	p.source.sql(`CREATE TABLE users (id int PRIMARY KEY, email text, region text, bio text);
		ALTER TABLE users ALTER bio SET STORAGE EXTERNAL;
		INSERT INTO users VALUES (1, 'a@example.com', 'EU', repeat('x', 9000)), (2, 'b@example.com', 'US', NULL);
		CREATE TABLE visits (page text);
		INSERT INTO visits VALUES ('home'), ('home');`)
	p.routes[0]["rules"] = []settings{{
		"table": "public.users", "to": "public.people", "where": "region = 'EU'",
		"mask": settings{"email": settings{"value": "hidden"}}, "rename": settings{"bio": "story"},
	}}
	requireMentions(t, p.run("millrace check"), "create "+p.name+".lake.feed", p.feedTopic("people"), "never compacted: public.visits")
	p.startAll()
	p.wait()
	xid := p.source.sql(`BEGIN;
		UPDATE users SET email = 'c@example.com', region = 'EU' WHERE id = 2;
		UPDATE users SET id = 7 WHERE id = 1;
		UPDATE users SET bio = 'short' WHERE id = 2;
		DELETE FROM visits WHERE ctid = '(0,1)';
		SELECT pg_current_xact_id(); COMMIT`)
	p.source.sql("INSERT INTO visits VALUES ('cart'); TRUNCATE visits; INSERT INTO visits VALUES ('exit')")
	p.requireCompared()

	people := p.consume("people")
	people.requireOps("r1 d1 c2 u2 c7")
	people.requireEqualTo("(SELECT id, 'hidden' AS email, region, bio AS story FROM users)")
	for _, event := range people.events {
		if event.op != "r" && event.xid != xid {
			t.Errorf("a record has transaction %s, want %s", event.xid, xid)
		}
	}
	visits := p.consume("visits")
	visits.requireOps("r r d c d d c")
	visits.requireEqualTo("visits")
	if keyed, keyless := p.topicSetting("people", "cleanup.policy"), p.topicSetting("visits", "cleanup.policy"); keyed != "compact" || keyless != "delete" {
		t.Errorf("the topics' policies are %s and %s", keyed, keyless)
	}
}

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func (p *pipeline) setRules(text string) {
	p.t.Helper()
	var rules []settings
	must(p.t, yaml.Unmarshal([]byte(text), &rules))
	p.routes[0]["rules"], p.routes[0]["mask_key"] = rules, "pepper"
}

// requireNowhere checks that Kafka and the programs' output lack some text.
func (p *pipeline) requireNowhere(secret string) {
	p.t.Helper()
	for _, kind := range []string{"trail", "loads"} {
		if strings.Contains(p.contents(p.topic(kind)), secret) {
			p.t.Errorf("the %s topic holds %q", kind, secret)
		}
	}
	for _, program := range p.started {
		if strings.Contains(program.Output(), secret) {
			p.t.Errorf("%s printed %q", program.command, secret)
		}
	}
}

// requireSameRows compares two queries' rows, in any order.
func (p *pipeline) requireSameRows(onSource, onTarget string) {
	p.t.Helper()
	const sorted = `SELECT r::text FROM (%s) r ORDER BY r::text COLLATE "C"`
	p.target.require(fmt.Sprintf(sorted, onTarget), p.source.sql(fmt.Sprintf(sorted, onSource)))
}

const (
	// keyed is what a hash mask does with the key "pepper".
	keyed = `CREATE SCHEMA test; CREATE EXTENSION pgcrypto SCHEMA test;
		CREATE FUNCTION test.keyed(text) RETURNS text RETURN encode(test.hmac($1, 'pepper', 'sha256'), 'hex');`

	customers = keyed + `CREATE SCHEMA crm; CREATE SEQUENCE test.serial;
		CREATE TABLE crm.customers (id int PRIMARY KEY, region text, total numeric(8,2), email text UNIQUE, card text,
			phone text NOT NULL, notes text, loud text GENERATED ALWAYS AS (upper(card)) STORED);
		ALTER TABLE crm.customers ALTER notes SET STORAGE external;
		CREATE TABLE crm.visits (region text, card text, pages int) PARTITION BY LIST (region);
		CREATE TABLE visits_eu PARTITION OF crm.visits FOR VALUES IN ('EU');
		CREATE TABLE visits_rest PARTITION OF crm.visits DEFAULT;
		INSERT INTO crm.customers SELECT g, (ARRAY['EU', 'US', NULL])[1 + g % 3], g, E'secret\t' || g, 'secret', 'secret',
			repeat(E'n\n', 2000 * (g % 2)) FROM generate_series(1, 60) g;`

	customersAtWork = `\set id random(1, 60)
		\set other random(1, 60)
		UPDATE crm.customers SET region = (ARRAY['EU', 'US', NULL])[1 + :other % 3] WHERE id = :id;
		UPDATE crm.customers SET total = total + 1, email = 'secret' || nextval('test.serial'), card = 'secret' || :id WHERE id = :other;
		DELETE FROM crm.customers WHERE id = :id AND :other < 10;
		INSERT INTO crm.customers VALUES (:other, 'EU', :id, NULL, 'secret', 'secret') ON CONFLICT DO NOTHING;
		INSERT INTO crm.visits VALUES ((ARRAY['EU', 'US'])[1 + :id % 2], 'secret' || :id, :other);
		UPDATE crm.visits SET pages = :id WHERE pages = :other;
`
)

func TestRulesUnderLiveWrites(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := newPipeline(t, s.newDatabase(t), s.newDatabase(t))
		p.source.sql(customers)
		p.routes[0]["compare_old"] = true
		p.setRules(`
- {table: "crm.*", to: "sales.*", drop: card}
- table: crm.customers
  to: sales.clients
  where: region <> 'US' AND total > 5
  rename: {total: amount}
  mask: {email: hash, phone: {value: hidden}}
  add: {gross: {expression: total * 1.2}, tier: {value: 1, type: "numeric(3,1)"}, seen: commit_time, site: origin}
- {table: crm.visits, where: pages % 2 = 0, add: {twice: {expression: pages * 2}, site: origin}}`)
		script := filepath.Join(p.dir, "work.sql")
		must(t, os.WriteFile(script, []byte(customersAtWork), 0o600))
		work := p.source.pgbench("--no-vacuum", "--rate=100", "--time=3600", "--file", script)
		awaitWork := func() {
			p.source.await("SELECT count(*) > 100 + "+p.source.sql("SELECT count(*) FROM crm.visits")+" FROM crm.visits", "t")
		}
		awaitWork()
		p.startAll()
		p.wait()
		awaitWork()
		work.Kill()
		p.source.await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pgbench'", "0")
		p.wait()

		p.requireSameRows(`SELECT id, region, total, test.keyed(email), 'hidden', notes, total * 1.2, 1.0, true, 'prod'
			FROM crm.customers WHERE region <> 'US' AND total > 5`,
			"SELECT id, region, amount, email, phone, notes, gross, tier, seen BETWEEN now() - interval '1 hour' AND now(), site FROM sales.clients")
		p.requireSameRows("SELECT region, pages, pages * 2, 'prod' FROM crm.visits WHERE pages % 2 = 0", "SELECT region, pages, twice, site FROM sales.visits")
		p.target.require("SELECT to_regclass('crm.customers') IS NULL", "t")
		p.requireNowhere("secret")
		p.requireNowhere("SECRET")
	})
}

func TestRulesRewriteDefinitions(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := newPipeline(t, s.newDatabase(t), s.newDatabase(t))
		p.source.sql(`CREATE SCHEMA hr; CREATE EXTENSION citext; CREATE DOMAIN required AS int NOT NULL;
			CREATE TABLE hr.staff (
				id serial, "Log in" citext, zone citext CHECK ("Log in" <> zone), year timestamptz, lower text,
				pay required CHECK (pay > 0), pin text DEFAULT 'secret' CHECK (pin <> 'secret too'), badge int GENERATED ALWAYS AS IDENTITY UNIQUE,
				loud text GENERATED ALWAYS AS (upper(lower) || 'lower') STORED, monthly int GENERATED ALWAYS AS (pay / 12) STORED,
				PRIMARY KEY (id) INCLUDE (pin, lower), UNIQUE ("Log in"),
				CHECK (year > '2000-01-01 00:00+00' AND extract(year FROM year AT TIME ZONE 'UTC') < 3000));
			CREATE INDEX by_name ON hr.staff (lower(lower) text_pattern_ops, year DESC) WITH (fillfactor = 70) WHERE zone IS NOT NULL;
			CREATE INDEX ON hr.staff (monthly);
			CREATE TABLE hr.shifts (id bigint GENERATED BY DEFAULT AS IDENTITY, day date, staff int REFERENCES hr.staff ON DELETE SET NULL (staff),
				badge int REFERENCES hr.staff (badge), PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
			CREATE TABLE hr.shifts_all PARTITION OF hr.shifts DEFAULT;
			CREATE TABLE desks (staff int REFERENCES hr.staff, badge int REFERENCES hr.staff (badge));
			INSERT INTO hr.staff VALUES (DEFAULT, 'ann', 'north', now(), 'Ann', 12);
			INSERT INTO hr.shifts VALUES (DEFAULT, '2024-01-01', 1, 1); INSERT INTO desks VALUES (1, 1)`)
		p.setRules(`
- {table: "hr.*", to: 'people.*', mask: {badge: hash}}
- {table: hr.staff, to: 'people."Team"', rename: {id: nr, zone: area, year: hired, lower: 'full "name"'}, drop: pin, mask: {pay: null}}
- {table: hr.shifts, rename: {day: date, staff: member}}`)
		p.startAll()
		p.wait()
		p.target.require(`SELECT string_agg(concat_ws(' ', attname, format_type(atttypid, atttypmod), pg_get_expr(adbin, adrelid)), E'\n' ORDER BY attnum)
			FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attrelid = 'people."Team"'::regclass AND attnum > 0`,
			`nr integer nextval('people."Team_id_seq"'::regclass)
Log in citext
area citext
hired timestamp with time zone
full "name" text
pay integer
badge text
loud text (upper("full ""name""") || 'lower'::text)`)
		p.target.require(`SET timezone = UTC; SELECT DISTINCT (conrelid::regclass || ' ' || pg_get_constraintdef(oid)) COLLATE "C" FROM pg_constraint
			WHERE conrelid IN ('people."Team"'::regclass, 'people.shifts'::regclass, 'desks'::regclass) AND contype <> 'n' ORDER BY 1`,
			`desks FOREIGN KEY (staff) REFERENCES people."Team"(nr)
people."Team" CHECK (("Log in" <> area))
people."Team" CHECK (((hired > '2000-01-01 00:00:00+00'::timestamp with time zone) AND (EXTRACT(year FROM (hired AT TIME ZONE 'UTC'::text)) < (3000)::numeric)))
people."Team" PRIMARY KEY (nr) INCLUDE ("full ""name""")
people."Team" UNIQUE ("Log in")
people."Team" UNIQUE (badge)
people.shifts FOREIGN KEY (badge) REFERENCES people."Team"(badge)
people.shifts FOREIGN KEY (member) REFERENCES people."Team"(nr) ON DELETE SET NULL (member)
people.shifts PRIMARY KEY (id, date)`)
		p.target.require(`SELECT pg_get_indexdef('people."Team__by_name"'::regclass)`, `CREATE INDEX "Team__by_name" ON people."Team" `+
			`USING btree (lower("full ""name""") text_pattern_ops, hired DESC) WITH (fillfactor='70') WHERE (area IS NOT NULL)`)
		p.target.require(`SELECT pg_get_partkeydef('people.shifts'::regclass), count(*) FROM people.shifts JOIN people."Team" USING (badge)`, "RANGE (date)|1")
	})
}

func TestVeilFollowsTheCatalog(t *testing.T) {
	s := servers[len(servers)-1]
	p := newPipeline(t, s.newDatabase(t), s.newDatabase(t))
	p.source.sql(keyed + "CREATE TABLE users (email text PRIMARY KEY, card text); INSERT INTO users VALUES ('secret 1', 'secret')")
	p.setRules(`[{table: "public.*", mask: {email: hash}}, {table: public.users, drop: card}]`)
	p.startAll()
	p.wait()

	p.source.sql(`CREATE TABLE leads (email text, score int); INSERT INTO leads VALUES ('secret 2', 1)`)
	p.wait()
	p.source.sql("ALTER TABLE users ADD age int; INSERT INTO users VALUES ('secret 3', 'secret', 30)")
	p.wait()
	p.source.sql("UPDATE leads SET score = 2; UPDATE users SET email = email || '!', age = 40")
	p.wait()
	p.requireSameRows("SELECT test.keyed(email), score FROM leads", "TABLE leads")
	p.requireSameRows("SELECT test.keyed(email), age FROM users", "TABLE users")

	p.source.sql("ALTER TABLE users RENAME card TO pan; INSERT INTO users VALUES ('secret 4', 'secret', 50)")
	p.wait()
	p.requireSameRows("SELECT test.keyed(email), age FROM users", "TABLE users")
	requireMentions(t, p.contents(p.topic("trail")), p.source.sql("SELECT test.keyed('secret 3!')"))
	p.requireNowhere("secret")
}

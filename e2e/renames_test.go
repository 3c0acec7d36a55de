package e2e

import (
	"strings"
	"testing"
)

const (
	maskedSchema = keyed + `CREATE TABLE users (id int PRIMARY KEY, email text, card text, region text, note text);
		INSERT INTO users VALUES (1, 'secret 1', 'secret', 'EU', 'a'), (2, 'secret 2', 'secret', 'US', 'b');
		CREATE TABLE visits (day int, email text) PARTITION BY LIST (day);
		CREATE TABLE visits_1 PARTITION OF visits FOR VALUES IN (1); INSERT INTO visits VALUES (1, 'secret 3');
		CREATE TABLE staff (pin text); INSERT INTO staff VALUES ('secret 4');
		CREATE TABLE badges (id int, serial text, ssn text)`

	maskedRules = `
- {table: public.users, where: region = 'EU', mask: {email: hash}, drop: card, add: {site: origin}}
- {table: public.visits, mask: {email: hash}}
- {table: public.staff, mask: {pin: hash}}
- {table: "public.*", drop: serial, mask: {ssn: hash}}`

	maskedMigration = `INSERT INTO users VALUES (3, 'secret 5', 'secret', 'EU', 'c');
		ALTER TABLE users RENAME email TO mail; ALTER TABLE users RENAME card TO pan; ALTER TABLE users RENAME region TO zone;
		ALTER TABLE users DROP note;
		INSERT INTO users VALUES (4, 'secret 6', 'secret', 'EU'), (5, 'secret 7', 'secret', 'US');
		ALTER TABLE users RENAME TO people;
		BEGIN;
		ALTER TABLE people ADD ssn text DEFAULT 'secret 8' CHECK (ssn <> 'secret 9'), ADD age int DEFAULT 7, DROP pan;
		UPDATE people SET mail = mail || '!', zone = 'EU' WHERE id <= 2;
		COMMIT;
		ALTER TABLE visits RENAME email TO mail; ALTER TABLE visits RENAME TO calls;
		CREATE TABLE calls_2 PARTITION OF calls FOR VALUES IN (2); INSERT INTO calls VALUES (1, 'secret 10'), (2, 'secret 11');
		ALTER TABLE staff RENAME pin TO code; ALTER TABLE staff RENAME TO crew;
		CREATE TABLE pilots () INHERITS (crew); INSERT INTO pilots VALUES ('secret 12');
		DROP TABLE badges`
)

func maskedPipeline(t *testing.T, s server) *pipeline {
	p := newPipeline(t, s.newDatabase(t), s.newDatabase(t))
	p.source.sql(maskedSchema)
	p.setRules(maskedRules)
	p.startAll()
	p.wait()
	return p
}

func (p *pipeline) requireMasked() {
	p.t.Helper()
	p.wait()
	p.requireSameRows("SELECT id, test.keyed(mail), zone, test.keyed(ssn), age, 'prod' FROM people WHERE zone = 'EU'",
		"SELECT id, mail, zone, ssn, age, site FROM people")
	p.requireSameRows("SELECT day, test.keyed(mail) FROM calls", "TABLE calls")
	p.requireSameRows("SELECT test.keyed(code) FROM crew", "TABLE crew")
	p.requireNowhere("secret")
}

func TestMasksOutlastRenames(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		for _, backlog := range []bool{false, true} {
			p := maskedPipeline(t, s)
			if backlog {
				p.stopAll()
			}
			p.source.sql(maskedMigration)
			if backlog {
				p.startAll()
			}
			p.requireMasked()
			if output := p.running["apply"].Output(); strings.Contains(output, "will be loaded") {
				t.Errorf("the migration needed a load:\n%s", output)
			}

			p.stopAll()
			p.source.sql("INSERT INTO calls VALUES (2, 'secret 13'); INSERT INTO pilots VALUES ('secret 14')")
			p.run("millrace instantiate --all")
			p.startAll()
			p.requireMasked()
			p.stopAll()
		}
	})
}

func TestSwappedColumnsAreBothHidden(t *testing.T) {
	p := maskedPipeline(t, servers[len(servers)-1])
	p.source.sql(`ALTER TABLE users RENAME email TO t; ALTER TABLE users RENAME note TO email; ALTER TABLE users RENAME t TO note;
		INSERT INTO users VALUES (3, 'secret 5', 'secret', 'EU', 'secret 6')`)
	p.wait()
	p.requireSameRows("SELECT id, test.keyed(email), test.keyed(note) FROM users WHERE region = 'EU'", "SELECT id, email, note FROM users")

	p.source.sql("ALTER TABLE users DROP region; INSERT INTO users VALUES (4, 'secret 7')")
	p.requireStop("apply", ".yaml:", "reads column region of public.users, which the source has dropped")
	p.target.require("SELECT count(*) FROM users", "2")
	p.requireNowhere("secret")
}

func TestMasksOutlastUnannouncedRenames(t *testing.T) {
	p := shopPipeline(t, servers[len(servers)-1])
	p.source.sql(keyed + "ALTER TABLE items ADD email text, ADD card text; UPDATE items SET email = 'secret', card = 'secret'")
	p.withoutEventTriggers()
	p.setRules("[{table: public.items, mask: {email: hash}, drop: card}]")
	p.startAll()
	p.wait()
	p.source.sql("ALTER TABLE items RENAME email TO mail; UPDATE items SET mail = 'secret' || id")
	p.wait()
	p.stopAll()
	p.source.sql("ALTER TABLE items RENAME card TO pan; ALTER TABLE items RENAME TO goods; UPDATE goods SET mail = mail || '!', pan = 'secret too'")
	p.startAll()
	p.wait()
	p.requireSameRows("SELECT id, stock, test.keyed(mail) FROM goods", "TABLE goods")
	p.requireNowhere("secret")
}

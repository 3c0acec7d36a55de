package e2e

import "testing"

func newestPipeline(t *testing.T, schema string) *pipeline {
	s := servers[len(servers)-1]
	p := newPipeline(t, s.newDatabase(t), s.newDatabase(t))
	p.source.sql(schema)
	return p
}

// restartWith starts the programs under other rules.
func (p *pipeline) restartWith(rules string) {
	p.t.Helper()
	p.stopAll()
	p.setRules(rules)
	p.startAll()
}

func TestForeignKeysFollowTheRules(t *testing.T) {
	p := newestPipeline(t, `CREATE TABLE owners (id int PRIMARY KEY, code int UNIQUE);
		CREATE TABLE pets (owner int REFERENCES owners, code int REFERENCES owners (code));
		CREATE TABLE visits (day int, owner int REFERENCES owners) PARTITION BY LIST (day);
		CREATE TABLE visits_all PARTITION OF visits DEFAULT;
		INSERT INTO owners VALUES (1, 1), (2, 2); INSERT INTO pets SELECT 2, 2 FROM generate_series(1, 20000); INSERT INTO visits VALUES (1, 2)`)
	p.startAll()
	p.wait()
	const all = "pets_code_fkey pets_owner_fkey visits_owner_fkey"
	for _, step := range []struct{ rules, keys string }{
		{"[{table: public.owners, where: id = 1}]", ""},
		{"[]", all},
		{"[{table: public.owners, mask: {id: hash}}]", "pets_code_fkey"},
		{"[{table: public.owners, drop: code}]", "pets_owner_fkey visits_owner_fkey"},
		{`[{table: "public.*", mask: {id: hash, owner: hash}}]`, all},
	} {
		p.restartWith(step.rules)
		p.wait()
		p.target.require(`SELECT string_agg(conname || CASE WHEN convalidated THEN '' ELSE '?' END, ' ' ORDER BY conname)
			FROM pg_constraint WHERE contype = 'f' AND conparentid = 0`, step.keys)
	}

	// Nothing would bring back a key of the user's.
	p.target.sql("CREATE TABLE notes (owner text REFERENCES owners)")
	p.restartWith(`[{table: public.visits, mask: {owner: hash}}]`)
	p.requireStop("apply", "notes_owner_fkey")
}

func TestUnhashingPartitions(t *testing.T) {
	p := newestPipeline(t, `CREATE TABLE pay (k int, amount int NOT NULL) PARTITION BY LIST (k);
		CREATE TABLE pay1 PARTITION OF pay FOR VALUES IN (1); CREATE TABLE pay2 PARTITION OF pay DEFAULT;
		INSERT INTO pay VALUES (1, 10), (2, 20)`)
	p.setRules("[{table: public.pay, mask: {amount: hash}}]")
	p.startAll()
	p.wait()
	p.restartWith("[]")
	p.wait()
	p.requireSameRows("TABLE pay", "TABLE pay")
}

func TestHeirsGetTheirParentsMasks(t *testing.T) {
	p := newestPipeline(t, keyed+`CREATE TABLE people (card text); CREATE TABLE staff () INHERITS (people);
		INSERT INTO people VALUES ('secret 1'); INSERT INTO staff VALUES ('secret 2')`)
	p.setRules("[{table: public.people, mask: {card: hash}}]")
	p.startAll()
	p.wait()
	p.requireSameRows("SELECT test.keyed(card) FROM people", "TABLE people")
	p.requireNowhere("secret")
}

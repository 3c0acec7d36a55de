package publish_test

import (
	"fmt"
	"testing"
)

// rowsRead counts what the server reads of its catalog and of Millrace's tables for a statement, in the open transaction.
func (s *source) rowsRead(sql string) int {
	const query = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_all_tables"
	var before, after int
	s.must(s.app.QueryRow(s.Context(), query).Scan(&before))
	s.run(sql)
	s.must(s.app.QueryRow(s.Context(), query).Scan(&after))
	var own int
	s.must(s.app.QueryRow(s.Context(), query).Scan(&own))
	return after - before - (own - after)
}

func TestCostDoesNotGrowWithTheTransaction(t *testing.T) {
	withTriggers(t, "CREATE TABLE root (id int) PARTITION BY LIST (id)", nil, func(a *announcing) {
		round := func(i int) string {
			return fmt.Sprintf("CREATE TABLE t%d (id int PRIMARY KEY, v text DEFAULT ''); ALTER TABLE t%[1]d ADD w int; ALTER TABLE t%[1]d RENAME TO u%[1]d;", i)
		}
		a.run("BEGIN;" + round(0))
		early := a.rowsRead(round(1))
		const rounds = 40
		for i := 2; i < rounds; i++ {
			a.run(round(i))
		}
		if late := a.rowsRead(round(rounds)); late >= early+rounds-2 {
			a.Errorf("the commands read %d rows at first, and %d later", early, late)
		}
		a.run("COMMIT")
	})
}

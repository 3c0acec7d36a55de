package e2e

import "testing"

// The fault test is worth only what its audit can notice. These break the checkpoint from outside,
// as an apply would that did not commit it together with its rows.

// auditedBranch is a branch that streams to an audited target, and has had a deal.
func auditedBranch(t *testing.T) (*pipeline, *ledger) {
	t.Parallel()
	p := newPipeline(t, servers[0].newDatabase(t), servers[0].newDatabase(t))
	p.source.sql(branchSchema)
	p.startAll()
	p.wait()
	l := openLedger(p, "replica", p.target)
	p.source.sql("CALL workload.deal(1, 1); CALL workload.deal(2, 2)")
	p.wait()
	must(t, l.close(p))
	return p, l
}

// revert takes some of the target's tables back over a change of the source, and leaves the others.
func (p *pipeline) revert(change string, tables ...string) {
	p.t.Helper()
	var restore string
	for _, table := range tables {
		saved := "audit." + uniqueName("saved")
		p.target.sql("CREATE TABLE " + saved + " AS TABLE " + table)
		restore += "DELETE FROM " + table + "; INSERT INTO " + table + " TABLE " + saved + ";"
	}
	p.source.sql(change)
	p.wait()
	p.stop("apply")
	p.target.sql(restore)
	p.start("apply")
	p.wait()
}

func requireFlaws(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatal("the audit found nothing")
	}
	requireMentions(t, err.Error(), phrases...)
}

func TestAuditNoticesACheckpointBehindTheRows(t *testing.T) {
	p, l := auditedBranch(t)
	// Apply would itself stop at a key that is taken, but has no way to tell that this is a repeat.
	p.revert("INSERT INTO journal VALUES (1, 2); UPDATE tellers SET done = 2 WHERE id = 1", "millrace.checkpoints")
	requireFlaws(t, l.close(p), "journal: teller 1 has 3 rows of 2 deals", "the rows differ")
}

func TestAuditNoticesACheckpointAheadOfTheRows(t *testing.T) {
	p, l := auditedBranch(t)
	p.revert("CALL workload.deal(1, 3)", "tellers", "accounts", "transfers", "journal", "receipts", "audit.arrivals")
	p.source.sql("CALL workload.deal(1, 4)")
	p.wait()
	requireFlaws(t, l.checkSums(t.Context()), "1000 accounts hold", "has 2 receipts from 1 to 3")
	requireFlaws(t, l.close(p), "journal: teller 1 has 2 rows of 2 deals, from 1 to 3", "the rows differ")

	p.run("millrace instantiate --all")
	p.wait()
	must(t, l.checkSums(t.Context()))
	requireFlaws(t, l.close(p), "not every deal arrived exactly once", "public.journal was loaded again")
}

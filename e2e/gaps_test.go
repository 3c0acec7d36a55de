package e2e

import (
	"os"
	"os/exec"
	"testing"
)

// requireStoppedRoute checks that apply stops, and that status and wait say why.
func (p *pipeline) requireStoppedRoute(phrases ...string) {
	p.t.Helper()
	p.requireStop("apply", phrases...)
	route := p.status(1).Routes[0]
	requireMentions(p.t, route.State, "stopped")
	requireMentions(p.t, route.Error, phrases...)
	requireMentions(p.t, p.launch("millrace wait").requireExit(1), phrases...)
}

const countSales = "SELECT count(*) FROM sales"

func (d *database) dropSlot(slot string) {
	d.t.Helper()
	d.await("SELECT active FROM pg_replication_slots WHERE slot_name = '"+slot+"'", "f")
	d.sql("SELECT pg_drop_replication_slot('" + slot + "')")
}

func TestDroppedSlot(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := streamingShop(t, s)
		slot := p.status(0).Sources[0].Slot
		p.stop("capture")
		p.source.sell()
		p.source.dropSlot(slot)

		p.start("capture")
		p.requireStop("capture", slot, "is gone", "millrace prepare")
		requireMentions(t, p.status(1).Sources[0].Error, "is gone")
		requireMentions(t, p.launch("millrace wait").requireExit(1), "is gone")

		p.run("millrace prepare")
		p.source.sell()
		p.start("capture")
		p.running["apply"].awaitOutput("every table will be loaded again")
		p.requireStreaming()
	})
}

func TestDroppedSlotWithEmbeddedBroker(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.embedBroker()
		p.startAll()
		p.requireStreaming()
		slot := p.status(0).Sources[0].Slot
		p.stopAll()
		p.source.sell()
		p.source.dropSlot(slot)

		p.startAll()
		p.requireStop(allInOne, slot, "millrace prepare")
		p.run("millrace prepare")
		p.startAll()
		p.requireStreaming()
	})
}

func TestExpiredTrail(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := streamingShop(t, s)
		p.stop("apply")
		p.source.sell()
		p.awaitCaptured()
		p.expire(p.topic("trail"))
		p.source.sell()

		p.start("apply")
		p.running["apply"].awaitOutput("its retention has passed them")
		p.requireStreaming()
	})
}

func TestExpiredLoadIsTakenAgain(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		for _, topic := range []string{"trail", "loads"} {
			p := shopPipeline(t, s)
			p.start("capture")
			p.run("snapshot --once")
			p.source.sell()
			p.awaitCaptured()
			p.expire(p.topic(topic))
			p.start("snapshot", "apply")
			p.requireStreaming()
			p.stopAll()
		}
	})
}

// restoredShop is a stopped pipeline whose source has gone back to a backup, and lost commits that the target holds.
// The source keeps its identity, its timeline and its slot.
func restoredShop(t *testing.T, shared server, embedded bool) *pipeline {
	s := shared.private(t)
	p := newPipeline(t, s.newShop(t), shared.newDatabase(t))
	if embedded {
		p.embedBroker()
	}
	p.startAll()
	p.requireStreaming()

	backup := s.DataDir() + ".backup"
	must(t, s.Shutdown())
	must(t, exec.Command("cp", "-a", s.DataDir(), backup).Run())
	must(t, s.Start(t.Context()))
	p.source.sql("SELECT pg_switch_wal()")
	p.requireStreaming()
	p.stopAll()

	must(t, s.Shutdown())
	must(t, os.RemoveAll(s.DataDir()))
	must(t, os.Rename(backup, s.DataDir()))
	must(t, s.Start(t.Context()))
	return p
}

func (d *database) writePastTheTrail() {
	d.t.Helper()
	for range 3 {
		d.sell()
		d.sql("SELECT pg_switch_wal()")
	}
}

func (p *pipeline) startOver() {
	p.t.Helper()
	p.stopAll()
	p.run("millrace teardown --yes")
	p.target.sql(dropShop)
	p.startAll()
	p.requireStreaming()
}

func TestRestoredSourceBehindTheTrail(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := restoredShop(t, s, false)
		p.startAll()
		p.requireStop("capture", "restored", "millrace teardown --yes")
		requireMentions(t, p.status(1).Routes[0].Error, "restored")
		requireMentions(t, p.launch("millrace wait").requireExit(1), "restored")
		p.startOver()
	})
}

func TestRestoredSourcePastTheTrail(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := restoredShop(t, s, false)
		sales := p.target.sql(countSales)
		p.source.writePastTheTrail()
		p.startAll()
		p.requireStoppedRoute("history has changed", "millrace teardown --yes")
		p.target.require(countSales, sales)
		p.startOver()
	})
}

func TestRestoredSourceWithEmbeddedBroker(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := restoredShop(t, s, true)
		sales := p.target.sql(countSales)
		p.startAll()
		p.requireStop(allInOne, "restored", "millrace teardown --yes")
		p.source.writePastTheTrail()
		p.startAll()
		p.requireStop(allInOne, "history has changed", "millrace teardown --yes")
		p.target.require(countSales, sales)
		p.startOver()
	})
}

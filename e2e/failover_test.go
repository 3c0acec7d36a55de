package e2e

import (
	"strings"
	"testing"
)

// pairedShop is a shop on a primary that has no standby yet, whose three programs run and have handed over.
func pairedShop(t *testing.T) (*pipeline, *pair) {
	t.Parallel()
	c := newPair(t)
	source := c.server().newShop(t)
	both := c.adopt(source)
	p := newPipeline(t, source, servers[0].newDatabase(t))
	p.urls["prod"] = both
	p.startAll()
	p.requireStreaming()
	return p, c
}

func (p *pipeline) administer(s server, script string) {
	p.t.Helper()
	_, err := administer(s.Postgres, script)
	must(p.t, err)
}

func TestFailoverSetUpAsCheckSays(t *testing.T) {
	p, c := pairedShop(t)
	requireMentions(t, p.run("millrace check"), c.hosts[1].address+" cannot be checked")
	must(t, c.addStandby(t.Context(), map[string]string{"primary_slot_name": "standby", "synchronized_standby_slots": "other"}))
	standby := server{c.standby, failoverMajor}
	onStandby := []string{
		"ALTER SYSTEM SET sync_replication_slots = 'on';", "ALTER SYSTEM SET hot_standby_feedback = 'on';",
		"ALTER SYSTEM SET synchronized_standby_slots = '';",
	}
	requireMentions(t, p.run("millrace check"), append(onStandby, "ALTER SYSTEM SET synchronized_standby_slots = 'standby';")...)
	p.administer(standby, strings.Join(onStandby, "")+"SELECT pg_reload_conf()")
	must(t, c.holdCaptureBack())
	must(t, c.awaitSlot(t.Context()))
	if report := p.run("millrace check"); strings.Contains(report, "failover") {
		t.Fatal(report)
	}
	loadedAt := p.status(0).table("public.sales").LoadedAt

	// Neither capture nor a load gets ahead of a standby that is down, so what the failover loses is lost everywhere.
	must(t, c.standby.Shutdown())
	requireMentions(t, p.launch("millrace check").requireExit(1), "the server sends capture nothing")
	p.source.sell()
	once := p.launch("snapshot --once")
	once.awaitOutput("the load waits for the standbys")
	once.Kill()
	must(t, c.primary.Crash())
	must(t, c.standby.Start(t.Context()))

	p.running["capture"].awaitOutput("server is in standby mode")
	must(t, c.failOver())
	p.requireStreaming()
	p.source.sql("ALTER TABLE sales ADD note text DEFAULT 'none'")
	p.requireStreaming()
	if now := p.status(0).table("public.sales").LoadedAt; now != loadedAt {
		t.Errorf("the table was loaded again, at %s", now)
	}
}

// loseCommits fails over to a standby that has missed what happens meanwhile, and that then writes past it.
func (p *pipeline) loseCommits(c *pair, meanwhile func()) {
	p.t.Helper()
	must(p.t, c.standby.Shutdown())
	p.source.sell()
	meanwhile()
	p.stopAll()
	must(p.t, c.primary.Crash())
	must(p.t, c.standby.Start(p.t.Context()))
	must(p.t, c.failOver())
	p.source.writePastTheTrail()
}

func TestFailoverLosesCommitsOfTheTrail(t *testing.T) {
	p, c := pairedShop(t)
	must(t, c.addStandby(t.Context(), followsSlots))
	must(t, c.awaitSlot(t.Context()))
	p.loseCommits(c, p.wait)
	sales := p.target.sql(countSales)
	p.startAll()
	p.requireStoppedRoute("history has changed", "millrace teardown --yes")
	p.target.require(countSales, sales)
}

func TestFailoverLosesCommitsOfALoad(t *testing.T) {
	p, c := pairedShop(t)
	must(t, c.addStandby(t.Context(), followsSlots))
	must(t, c.awaitSlot(t.Context()))
	p.stopAll()
	p.loseCommits(c, func() { p.run("snapshot --once") })
	p.start("capture")
	p.requireStop("capture", "failed over and lost commits", "timeline 1", "millrace teardown --yes")
	p.startOver()
}

func TestFailoverWithoutTheSlot(t *testing.T) {
	p, c := pairedShop(t)
	must(t, c.addStandby(t.Context(), nil))
	p.loseCommits(c, p.wait)
	p.start("capture")
	p.requireStop("capture", "is gone", "millrace prepare")
	p.run("millrace prepare")
	p.startAll()
	p.running["apply"].awaitOutput("every table will be loaded again")
	p.requireStreaming()
}

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// committed returns about how many records of a table have been committed.
func (p *pipeline) committed(admin *kadm.Client, table string) (records int64) {
	listed, _ := admin.ListCommittedOffsets(p.t.Context(), p.feedTopic(table)) // The topic may not exist yet.
	listed.Each(func(end kadm.ListedOffset) { records += max(end.Offset, 0) })
	return records
}

func (c *consumer) requireCounts(want map[string]int) {
	c.t.Helper()
	for _, op := range []string{"r", "c", "u", "d"} {
		if got := c.count(op); got != want[op] {
			c.t.Errorf("%s has %d records of op %s, want %d", c.topic, got, op, want[op])
		}
	}
}

func TestFeedUnderKills(t *testing.T) {
	const killsWhileStreaming = 8
	p := newFeedPipeline(t, newest(t).newBank(t), settings{"partitions": 2})
	random := rand.New(rand.NewPCG(*seed, 7))
	killOneWithin := func(longest time.Duration) {
		time.Sleep(time.Duration(random.Float64() * float64(longest)))
		victim := []string{"capture", "snapshot", "apply", "apply"}[random.IntN(4)]
		p.kill(victim)
		p.start(victim)
	}
	p.run("millrace prepare")
	stopTrading := p.source.trade()
	p.startAll()
	longest := 200 * time.Millisecond
	eventually(t, "the route streams", func() bool {
		killOneWithin(longest)
		longest = longest * 5 / 4
		return p.status(0).table("public.pgbench_accounts").State == "streaming"
	})
	for range killsWhileStreaming {
		killOneWithin(700 * time.Millisecond)
	}
	p.requireCompared() // under writes
	stopTrading()
	p.wait()

	// Each of pgbench's transactions since the load has inserted one row, and updated one in each other table.
	history := p.consume("pgbench_history")
	trades := history.count("c")
	history.requireCounts(map[string]int{"r": history.count("r"), "c": trades})
	p.source.require("SELECT count(*) FROM pgbench_history", fmt.Sprint(len(history.events)))
	for table, rows := range map[string]int{"pgbench_accounts": 100_000, "pgbench_tellers": 10, "pgbench_branches": 1} {
		c := p.consume(table)
		if c.requireEqualTo(table); c.count("r") != rows || c.count("c")+c.count("d") > 0 {
			t.Errorf("%s has %d loaded rows among %d records, want %d and updates", table, c.count("r"), len(c.events), rows)
		}
	}
}

// The load, a source transaction and a TRUNCATE each take many Kafka transactions here, and apply is killed within each.
func TestFeedResumesWithinLargeWork(t *testing.T) {
	const rows = 30_000
	p := newFeedPipeline(t, newest(t).newDatabase(t), settings{"format": "json"})
	p.source.sql(fmt.Sprintf(`CREATE TABLE log (n int, filler text); INSERT INTO log SELECT g / 2, repeat('x', 500) FROM generate_series(1, %d) g`, rows))
	admin := kadm.NewClient(p.kafkaClient(kgo.MetadataMinAge(10 * time.Millisecond)))
	interrupt := func(beyond int64) {
		// A pause lets the commit that is due come with the work half done.
		eventually(t, "apply has begun", func() bool {
			ends, _ := admin.ListEndOffsets(t.Context(), p.feedTopic("log"))
			end, _ := ends.Lookup(p.feedTopic("log"), 0)
			return end.Offset > beyond
		})
		must(t, p.running["apply"].Freeze())
		time.Sleep(time.Second)
		must(t, p.running["apply"].Thaw())
		eventually(t, "apply has committed", func() bool { return p.committed(admin, "log") > beyond })
		p.kill("apply")
		t.Logf("killed after %d of %d records", p.committed(admin, "log")-beyond, rows)
		p.start("apply")
		p.wait()
	}
	p.startAll()
	interrupt(0)
	for _, change := range []string{"UPDATE log SET n = n + 1", "BEGIN; TRUNCATE log; INSERT INTO log VALUES (1); COMMIT"} {
		before := p.committed(admin, "log")
		p.source.sql(change)
		interrupt(before + 1)
	}
	c := p.consume("log")
	c.requireCounts(map[string]int{"r": rows, "u": rows, "d": rows, "c": 1})
	c.requireEqualTo("log")
}

func TestFeedStandbyFencesAFrozenApply(t *testing.T) {
	p := newFeedPipeline(t, newest(t).newShop(t), settings{})
	p.startAll()
	p.wait()
	first := p.release("apply")
	p.start("apply")
	p.running["apply"].awaitOutput("standing by")
	p.source.sell()
	p.wait()
	if output := p.running["apply"].Output(); strings.Contains(output, "streaming") {
		t.Fatalf("the standby has taken the route from a live holder:\n%s", output)
	}

	must(t, first.Freeze())
	p.source.sell()
	p.wait()
	must(t, first.Thaw())
	first.awaitOutput("standing by")
	p.source.sell()
	p.stop("apply")
	p.running["apply"] = first
	p.source.sell()
	p.requireCompared()
	p.consume("items").requireCounts(map[string]int{"r": 100, "u": 40})
	p.consume("sales").requireCounts(map[string]int{"r": 10, "c": 40})
}

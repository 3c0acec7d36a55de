package e2e

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"
)

var seed = flag.Uint64("seed", 1, "chooses the faults, and when they strike")

func TestKilledPrograms(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		testKills(newPipeline(t, s.newBank(t), s.newDatabase(t)))
	})
}

func TestKilledRunWithEmbeddedBroker(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := newPipeline(t, s.newBank(t), s.newDatabase(t))
		p.embedBroker()
		testKills(p)
	})
}

// testKills kills programs at random from their first start until well after the hand-over, while pgbench writes.
func testKills(p *pipeline) {
	const killsWhileStreaming = 15
	t := p.t
	random := rand.New(rand.NewPCG(*seed, uint64(p.source.server.major)))
	killOneWithin := func(longest time.Duration) {
		time.Sleep(time.Duration(random.Float64() * float64(longest)))
		victim := p.commands[random.IntN(len(p.commands))]
		p.kill(victim)
		p.start(victim)
	}
	stopTrading := p.source.trade()
	books := audit(p.target)
	p.startAll()

	// The pauses grow, so that the load gets through on a machine of any speed.
	longest, kills := 100*time.Millisecond, 0
	eventually(t, "all four tables stream", func() bool {
		killOneWithin(longest)
		longest, kills = longest*9/8, kills+1
		return books.balanced.Load() > 0
	})
	for range killsWhileStreaming {
		killOneWithin(time.Second)
	}
	p.wait()
	stopTrading()
	p.requireInStep()
	books.stop()
	t.Logf("seed %d: %d kills before the hand-over, %d balanced reads", *seed, kills, books.balanced.Load())
}

package e2e

import (
	"testing"

	"github.com/millrace-db/millrace/internal/sandbox"
)

func TestSourceRestarts(t *testing.T) {
	eachVersion(t, func(t *testing.T, shared server) {
		s := shared.private(t)
		p := newPipeline(t, s.newBank(t), shared.newDatabase(t))
		books := audit(p.target)
		p.startAll()
		for _, halt := range []func() error{s.Shutdown, s.Crash} {
			stopTrading := p.source.trade()
			p.wait()
			must(t, halt())
			must(t, s.Start(t.Context()))
			stopTrading()
		}
		p.source.trade()()
		p.requireInStep()
		books.stop()
	})
}

// A source's shutdown waits for its log to be confirmed, which with the embedded broker takes the target.
func TestSourceShutsDownWhileTheTargetLags(t *testing.T) {
	eachVersion(t, func(t *testing.T, shared server) {
		s := shared.private(t)
		p := newPipeline(t, s.newShop(t), shared.newDatabase(t))
		p.embedBroker()
		p.startAll()
		p.requireStreaming()
		blocker := p.target.connect()
		_, err := blocker.Exec(t.Context(), "BEGIN; LOCK sales IN SHARE MODE")
		must(t, err)
		p.source.sell()

		must(t, s.Shutdown())
		must(t, s.Start(t.Context()))
		must(t, blocker.Close(t.Context()))
		p.requireStreaming()
	})
}

func TestTargetCrashes(t *testing.T) {
	eachVersion(t, func(t *testing.T, shared server) {
		s := shared.private(t)
		p := newPipeline(t, shared.newBank(t), s.newDatabase(t))
		stopTrading := p.source.trade()
		crash := func() {
			must(t, s.Crash())
			p.source.awaitTrades()
			must(t, s.Start(t.Context()))
		}
		release := p.holdCopy("pgbench_history")
		p.startAll()
		p.running["apply"].awaitOutput("loading")
		crash()
		release()
		for range 2 {
			p.wait()
			p.target.awaitTrades()
			crash()
		}
		stopTrading()
		p.requireInStep()
	})
}

// One broker serves every version, since it is slow to start.
func TestKafkaCrashes(t *testing.T) {
	t.Parallel()
	broker, err := sandbox.StartKafka(t.Context(), sandbox.KafkaOptions{})
	must(t, err)
	t.Cleanup(broker.Close)
	var pipelines []*pipeline
	var stops []func()
	for _, s := range servers {
		p := newPipeline(t, s.newBank(t), s.newDatabase(t))
		p.brokers = broker.Brokers()
		pipelines, stops = append(pipelines, p), append(stops, p.source.trade())
		p.startAll()
	}
	for _, p := range pipelines {
		p.wait()
	}
	broker.Crash()
	// A program also stops cleanly, and starts, without a broker.
	pipelines[0].stopAll()
	pipelines[0].startAll()
	must(t, broker.Start(t.Context()))
	for i, p := range pipelines {
		p.source.sql("CREATE TABLE later AS SELECT 1 AS id")
		p.wait()
		stops[i]()
		p.requireInStep()
	}
}

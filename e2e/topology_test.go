package e2e

import (
	"syscall"
	"testing"
)

func TestTwoTargets(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		// One of the two runs has a target of another version.
		second := servers[len(servers)-1].newDatabase(t)
		p.addRoute("prod", "second", second)
		p.start("capture", "snapshot", "apply --site replica")
		eventually(t, "the first target streams", func() bool { return p.status(0).Routes[0].State == "streaming" })
		p.source.sell()
		p.target.await(countSales, p.source.sql(countSales))
		second.require("SELECT to_regclass('sales') IS NULL", "t")

		p.start("apply --site second")
		p.requireStreaming()
		second.requireEqualTo(p.source)
	})
}

func TestChain(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p, last := shopPipeline(t, s), s.newDatabase(t)
		p.addRoute("replica", "last", last)
		p.startAll()
		p.requireStreaming()
		last.requireEqualTo(p.source)

		p.source.sql("CREATE TABLE reviews AS SELECT id FROM items; TRUNCATE sales; ALTER TABLE items ADD note text DEFAULT now()")
		p.requireStreaming()
		last.requireEqualTo(p.source)

		p.stopAll()
		p.run("millrace teardown --yes")
		p.target.require("SELECT to_regnamespace('millrace') IS NULL", "t")
	})
}

func TestStandbyTakesOver(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := streamingShop(t, s)
		for _, command := range []string{"apply", "capture"} {
			standby := p.launch(command)
			standby.awaitOutput("standing by")
			p.requireStreaming()
			p.kill(command)
			p.running[command] = standby
			p.source.sell()
			p.requireStreaming()
		}
	})
}

func TestFrozenApplyIsFenced(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := streamingShop(t, s)
		frozen := p.release("apply")
		must(t, frozen.Signal(syscall.SIGSTOP))
		p.source.sell()
		p.start("apply")
		p.requireStreaming()

		must(t, frozen.Signal(syscall.SIGCONT))
		frozen.awaitOutput("standing by")
		p.requireStreaming()
		must(t, frozen.Terminate())
	})
}

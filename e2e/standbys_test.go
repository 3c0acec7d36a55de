package e2e

import "testing"

func TestStandbysTakeOver(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		var gate *proxy
		gate, p.urls["prod"] = behindProxy(t, p.source.url)
		copying := gate.holdCopy("sales")
		p.startAll()
		p.running["capture"].awaitOutput("capturing")
		eventually(t, "snapshot has locked the table", copying.hasSprung)

		frozen := []*program{p.release("capture"), p.release("snapshot")}
		for _, first := range frozen {
			p.start(first.command)
			p.running[first.command].awaitOutput("standing by")
		}
		for _, first := range frozen {
			must(t, first.Freeze())
		}
		copying.lift()
		p.requireStreaming()
		// The frozen snapshot has lost its lock, too.
		p.source.sql("TRUNCATE sales")

		for _, first := range frozen {
			must(t, first.Thaw())
			first.awaitOutput("trying again")
			p.kill(first.command)
			p.running[first.command] = first
		}
		p.run("millrace instantiate public.items")
		p.requireStreaming()
	})
}

func TestALoadLosesItsSnapshot(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		var gate *proxy
		gate, p.urls["prod"] = behindProxy(t, p.source.url)
		importing := gate.set(&trap{phrases: []string{"READ ONLY; SET TRANSACTION SNAPSHOT"}})
		p.startAll()
		eventually(t, "a reader is about to import the snapshot", importing.hasSprung)
		p.source.sql(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
			WHERE datname = current_database() AND state = 'idle in transaction' AND backend_xmin IS NOT NULL`)
		importing.lift()
		p.running["snapshot"].awaitOutput("the load's snapshot was lost")
		p.requireStreaming()
	})
}

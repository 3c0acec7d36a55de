package e2e

import (
	"testing"

	"github.com/millrace-db/millrace/internal/sandbox"
)

// twoHours is that long at 100 transactions a second.
const twoHours = `CREATE TABLE noise (n int, filler text); SET synchronous_commit = off;
	DO $$ BEGIN FOR n IN 1..720000 LOOP INSERT INTO noise VALUES (n, repeat('x', 100)); COMMIT; END LOOP; END $$;`

func TestWritesElsewhereHoldNoLogBack(t *testing.T) {
	t.Parallel()
	s := servers[len(servers)-1].private(t)
	onKafka, embedded := newPipeline(t, s.newShop(t), servers[0].newDatabase(t)), newPipeline(t, s.newShop(t), servers[0].newDatabase(t))
	embedded.embedBroker()
	for _, p := range []*pipeline{onKafka, embedded} {
		p.startAll()
		p.wait()
	}
	other := s.newDatabase(t)
	end := other.sql(twoHours + "SELECT pg_current_wal_insert_lsn()")
	// A slot lets go only at the server's notes of running transactions, which it would write every 15 s.
	other.await("SELECT count(*) FILTER (WHERE restart_lsn >= '"+end+"') FROM pg_replication_slots, pg_log_standby_snapshot()", "2")
	onKafka.requireStreaming()
}

func TestMemoryStaysFlatThroughOutages(t *testing.T) {
	// The backlog is 600 MB on its way, and little on the source's disk.
	const backlog, mostMemory = "INSERT INTO scans SELECT g, repeat('x', 100000) FROM generate_series(1, 6000) g", 400 << 20
	t.Parallel()
	broker, err := sandbox.StartKafka(t.Context(), sandbox.KafkaOptions{})
	must(t, err)
	t.Cleanup(broker.Close)
	// On a shared server, its long transactions would keep other tests from making their slots.
	p := shopPipeline(t, servers[len(servers)-1].private(t))
	p.source.sql("CREATE TABLE scans (id int PRIMARY KEY, page text)")
	var gate *proxy
	gate, p.urls["replica"] = behindProxy(t, p.target.url)
	p.brokers = broker.Brokers()
	p.startAll()
	p.requireStreaming()

	// First Kafka is down, then the target takes nothing, and then it is down.
	blocker := p.target.connect()
	_, err = blocker.Exec(t.Context(), "BEGIN; LOCK scans IN SHARE MODE")
	must(t, err)
	broker.Crash()
	p.source.sql(backlog)
	// Capture gives up only after the source has waited on it for a long time.
	p.running["capture"].awaitOutput("trying again")
	must(t, broker.Start(t.Context()))
	p.awaitCaptured()
	gate.leadTo("")
	gate.cut()
	p.running["apply"].awaitOutput("failed to connect")
	must(t, blocker.Close(t.Context()))
	gate.leadTo(hostOf(p.target.url))

	p.wait()
	p.target.require("SELECT count(*), sum(octet_length(page)) FROM scans", "6000|600000000")
	for command, program := range p.running {
		if t.Logf("%s: %d MB", command, program.PeakRSS()>>20); program.PeakRSS() > mostMemory {
			t.Errorf("%s has held too much memory", command)
		}
	}
}

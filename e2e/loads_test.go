package e2e

import (
	"strings"
	"testing"
)

func TestStartInAnyOrder(t *testing.T) {
	// What a program logs once it can get no further alone.
	ready := map[string]string{"capture": "capturing", "snapshot": "waiting for requests"}
	eachVersion(t, func(t *testing.T, s server) {
		for _, order := range []string{
			"capture snapshot apply", "capture apply snapshot", "snapshot capture apply",
			"snapshot apply capture", "apply capture snapshot", "apply snapshot capture",
		} {
			t.Run(order, func(t *testing.T) {
				t.Parallel()
				p := shopPipeline(t, s)
				for command := range strings.FieldsSeq(order) {
					if p.start(command); command == "apply" {
						eventually(t, "apply holds the route", func() bool { return p.status(0).Routes[0].State != "not running" })
					} else {
						p.running[command].awaitOutput(ready[command])
					}
					p.source.sell()
				}
				p.requireStreaming()
				p.stopAll()
			})
		}
	})
}

func TestSnapshotOnceServesALaterApply(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		report := p.run("snapshot --once")
		p.source.sell()
		p.start("apply", "capture")
		p.requireStreaming()
		requireMentions(t, report, "Loaded 110 rows of 2 tables", "Consistent LSN: "+p.status(0).table("public.items").LoadedAt+"\n")
	})
}

func TestKilledSnapshotKeepsFinishedTables(t *testing.T) {
	for _, command := range []string{"snapshot", "snapshot --once"} {
		t.Run(command, func(t *testing.T) {
			eachVersion(t, func(t *testing.T, s server) {
				const value = "in the finished table"
				p := shopPipeline(t, s)
				p.source.sql("CREATE TABLE finished AS SELECT text '" + value + "' AS value")
				release := p.holdCopy("sales")
				p.start("capture", command, "apply")
				eventually(t, "a table is loaded", func() bool { return p.status(0).table("public.finished").State == "catching up" })
				p.kill(command)
				release()
				p.source.sell()

				p.launch(command)
				p.requireStreaming()
				if copies := strings.Count(p.contents(p.topic("loads")), value); copies != 1 {
					t.Errorf("the finished table was copied %d times", copies)
				}
			})
		})
	}
}

func TestNewTableLoadsWhileOthersStream(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.routes[0]["tables"] = []string{"public.*", "!public.tmp_*"}
		release := p.holdCopy("reviews")
		p.startAll()
		p.requireStreaming()

		p.source.sql(`CREATE TABLE tmp_scratch AS SELECT text 'not selected' AS value;
			BEGIN; CREATE TABLE reviews AS SELECT id AS item, 3 AS stars FROM items; ALTER TABLE reviews ADD FOREIGN KEY (item) REFERENCES items; COMMIT`)
		eventually(t, "the new table is loading", func() bool { return p.status(0).table("public.reviews").State == "loading" })
		p.source.sql("UPDATE reviews SET stars = 4 WHERE item < 20; INSERT INTO reviews VALUES (1, 5); INSERT INTO tmp_scratch TABLE tmp_scratch")
		p.source.sell()
		p.target.await(countSales, p.source.sql(countSales))

		release()
		p.wait()
		p.source.sql("DROP TABLE tmp_scratch; DELETE FROM reviews WHERE item > 90")
		p.requireStreaming()
		if strings.Contains(p.contents(p.topic("trail"))+p.contents(p.topic("loads")), "not selected") {
			t.Error("rows of a table that no route selects entered Kafka")
		}
	})
}

package trail

import (
	"testing"
	"time"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

func TestBacklog(t *testing.T) {
	lsn := func(n uint64) offsets.LSN { return offsets.LSN{Low: n} }
	topics, began := startBroker(t)("prod"), time.Now().Truncate(time.Millisecond)
	log := lcr.NewBatchBuilder("source", lsn(100))
	cut := func(catchingUp bool) {
		batch, _ := log.Cut(lsn(100), catchingUp)
		appendAll(t, topics, batch)
	}
	var lookout Lookout
	measure := func(at uint64) Backlog {
		backlog, err := lookout.Measure(t.Context(), topics, offsets.Checkpoint{Cursor: offsets.StartAt(lsn(at))})
		if err != nil {
			t.Fatal(err)
		}
		return backlog
	}

	if got := measure(100); got != (Backlog{}) {
		t.Errorf("an empty trail gives %+v", got)
	}
	cut(false)
	cut(false)
	if got := measure(100); got.Bytes != 0 || !got.Oldest.IsZero() || got.AsOf.Before(began) {
		t.Errorf("heartbeats alone give %+v", got)
	}

	committed := time.UnixMicro(1_000_000)
	log.Begin(offsets.Commit{LSN: lsn(150), XID: 1, Time: committed.UnixMicro()}, "")
	if err := log.Add(&lcr.Change{Op: lcr.Mark}); err != nil {
		t.Fatal(err)
	}
	log.Commit(lsn(160))
	cut(true)
	log.Reach(lsn(400))
	cut(true)
	if got := measure(400); got != (Backlog{}) {
		t.Errorf("a reader that has all of a capture's backlog so far gets %+v", got)
	}
	if got := measure(100); got.Bytes != 300 || !got.AsOf.Equal(committed) || got.Oldest.Before(began) || got.Lost {
		t.Errorf("a reader that lacks a transaction gets %+v", got)
	}
	if got := measure(50); !got.Lost {
		t.Errorf("a reader before the trail's start gets %+v", got)
	}
}

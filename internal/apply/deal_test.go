package apply

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/rules"
	"github.com/millrace-db/millrace/internal/trail"
)

var (
	dealtTable  = &lcr.Table{ID: 1, Columns: []lcr.Column{{Name: "id"}, {Name: "value"}}, Key: []string{"id"}}
	dealtLayout = &lcr.Layout{ID: 1, Fields: []lcr.Field{{Name: "id", InOld: true}, {Name: "value", InOld: true}}}
)

func pair(key, value string) lcr.Row {
	return lcr.Row(nil).AppendText([]byte(key)).AppendText([]byte(value))
}

// strictRows refuses a change that it has had, or that comes after a gap.
type strictRows map[string]string

func (r strictRows) write(op lcr.Op, old, next lcr.Row) error {
	if op == lcr.Truncate {
		clear(r)
	}
	if was := old.Values(nil); was != nil {
		if r[string(was[0].Text())] != string(was[1].Text()) {
			return fmt.Errorf("%s of %q finds %q", op, old, r[string(was[0].Text())])
		}
		delete(r, string(was[0].Text()))
	}
	if is := next.Values(nil); is != nil {
		if r[string(is[0].Text())] != "" {
			return fmt.Errorf("%s of %q finds its key taken", op, next)
		}
		r[string(is[0].Text())] = string(is[1].Text())
	}
	return nil
}

// randomTrail has one change in each batch, so that a run can end anywhere.
func randomTrail(t *testing.T, random *rand.Rand, source strictRows) (batches []*lcr.Batch) {
	for lsn := uint64(10); lsn < 600; lsn += 10 {
		commit, size := offsets.Commit{LSN: offsets.LSN{Low: lsn}, XID: lsn, Time: int64(lsn)}, 1+random.Uint64N(6)
		for place := range size {
			key, other, value := fmt.Sprint(random.IntN(12)), fmt.Sprint(random.IntN(12)), fmt.Sprint(lsn, place)
			change := lcr.Change{Op: lcr.Update, Layout: dealtLayout, Old: pair(key, source[key]), New: pair(key, value)}
			switch dice := random.IntN(30); {
			case dice == 0:
				change.Op, change.Old, change.New = lcr.Truncate, nil, nil
			case source[key] == "":
				change.Op, change.Old = lcr.Insert, nil
			case dice < 5:
				change.Op, change.New = lcr.Delete, nil
			case source[other] == "":
				change.New = pair(other, value)
			}
			if err := source.write(change.Op, change.Old, change.New); err != nil {
				t.Fatal(err)
			}
			batch := &lcr.Batch{Transactions: []lcr.Transaction{{Commit: commit, Changes: []lcr.Change{change}}}}
			if batch.To = (offsets.Position{Commit: commit.LSN, Place: place + 1}); place == size-1 {
				batch.Transactions[0].End = offsets.LSN{Low: lsn + 5}
				batch.To = batch.Transactions[0].End.Boundary()
			}
			batches = append(batches, batch)
		}
	}
	return batches
}

// simulatedLane writes and commits as a stream would, at random moments, until it halts or reaches until.
func simulatedLane(t *testing.T, random *rand.Rand, batches []*lcr.Batch, d *dealer, from, until offsets.LSN, target strictRows) (at offsets.LSN) {
	plan, err := rules.Set{}.Plan(lcr.ListingOf(dealtTable), dealtTable, "prod")
	if err != nil {
		t.Fatal(err)
	}
	g := newGatherer(offsets.StartAt(from))
	g.dealer, g.until = d, &until
	g.tables[1] = binding{table: &Table{plan: plan}, shape: fold.NewTable(dealtTable), placed: d.Spread[1]}
	var open []fold.Change
	at = from
	flush := func() {
		r := g.take()
		if open = append(open, r.changes...); r.end == nil {
			return
		}
		for _, change := range open {
			if err := target.write(change.Op, change.Old, change.New); err != nil {
				t.Fatalf("lane %d at %s: %v", d.own, change.Commit, err)
			}
		}
		open, at = nil, r.end.At.Commit
	}
	for _, batch := range batches {
		if batch.Transactions[0].LSN.Before(from) || g.done {
			continue
		}
		if err := g.add(trail.Step{Batch: batch}); errors.Is(err, errHalt) {
			if g.forgetOpen(); g.parted {
				open = nil
			}
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if random.IntN(3) == 0 {
			flush()
		}
	}
	for g.committable() {
		flush()
	}
	return at
}

func TestLanesAndTheirLeadApplyEachChangeOnce(t *testing.T) {
	const end = 600
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		source, target := strictRows{}, strictRows{}
		batches := randomTrail(t, random, source)
		somewhereAfter := func(at offsets.LSN) offsets.LSN { return offsets.LSN{Low: min(at.Low+5*random.Uint64N(20), end)} }
		for at := (offsets.LSN{Low: 5}); at.Low < end-5; {
			job := &Job{Lanes: 2 + random.IntN(4), Spread: map[lcr.TableID]Placement{1: Placement(random.IntN(4) - 2)}}
			job.Positions = slices.Repeat([]Progress{{Checkpoint: offsets.Checkpoint{Cursor: offsets.StartAt(at)}}}, job.Lanes)
			for range 2 * job.Lanes {
				lane := random.IntN(job.Lanes)
				position := &job.Positions[lane].At.Commit
				*position = simulatedLane(t, random, batches, &dealer{job, lane}, *position, somewhereAfter(*position), target)
			}
			at = simulatedLane(t, random, batches, &dealer{job, everyLane}, at, somewhereAfter(job.furthest()), target)
		}
		if !maps.Equal(source, target) {
			t.Fatalf("seed %d: the source has %v, and the target %v", seed, source, target)
		}
	}
}

// A target's stored positions mean nothing if a key's lane changes between two versions.
func TestKeysKeepTheirLanes(t *testing.T) {
	d, table := &dealer{Job: &Job{Lanes: 6}}, fold.NewTable(dealtTable)
	var lanes []int
	for key := range 12 {
		row := pair(fmt.Sprint(key), "")
		lanes = append(lanes, d.laneOf(keyOf(table, row, row)))
	}
	if want := []int{2, 0, 2, 0, 0, 5, 5, 4, 0, 3, 4, 5}; !slices.Equal(lanes, want) {
		t.Errorf("keys 0 to 11 are in lanes %v, want %v", lanes, want)
	}
}

func TestLeadStaysAloneLongerWhileSpreadsAreCutShort(t *testing.T) {
	var s solitude
	now, barrier := time.Unix(1e9, 0), offsets.LSN{Low: 100}
	if !s.timeIsUp(now, offsets.LSN{}) {
		t.Error("a route starts without its lanes")
	}
	for range 3 {
		s.begin(now, worthwhileSpread/2, false, barrier)
	}
	if s.timeIsUp(now.Add(7*leastAlone), barrier) || !s.timeIsUp(now.Add(8*leastAlone), barrier) || s.quota() != 8*fewestAlone {
		t.Errorf("three short spreads leave %+v", s)
	}
	if s.begin(now, worthwhileSpread, false, barrier); !s.timeIsUp(now.Add(leastAlone), barrier) {
		t.Errorf("a long spread leaves %+v", s)
	}
	if s.end(); s.timeIsUp(now.Add(time.Hour), offsets.LSN{Low: 99}) {
		t.Error("the lanes are due before their barrier")
	}
}

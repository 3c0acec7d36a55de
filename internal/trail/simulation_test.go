package trail

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

const testSource = "source"

var testLayout = &lcr.Layout{ID: 1, Fields: []lcr.Field{{Name: "label"}}}

// transaction is one commit in a source's log. A keepalive may follow it, at idle.
type transaction struct {
	offsets.Commit
	places    []uint64
	end, idle offsets.LSN
}

func label(commit offsets.Commit, place uint64) string {
	return fmt.Sprintf("%s#%d of %d", commit.LSN, place, commit.XID)
}

// history is a source's log. It is dense, so that a commit often starts where the last one ends.
type history []transaction

func (h history) end() offsets.LSN {
	if len(h) == 0 {
		return offsets.LSN{Low: 1}
	}
	return h[len(h)-1].idle
}

// grown returns h with one more transaction. Filters leave gaps between places.
func (h history) grown(random *rand.Rand) history {
	lsn := h.end().Low + random.Uint64N(2)
	next := transaction{
		Commit: offsets.Commit{LSN: offsets.LSN{Low: lsn}, XID: random.Uint64(), Time: 1 + random.Int64N(1000)},
		end:    offsets.LSN{Low: lsn + 2}, idle: offsets.LSN{Low: lsn + 2 + random.Uint64N(3)},
	}
	for place := range random.Uint64N(7) {
		if random.IntN(4) > 0 {
			next.places = append(next.places, 1+place)
		}
	}
	return append(slices.Clip(h), next)
}

func (h history) from(lsn offsets.LSN) history {
	return slices.DeleteFunc(slices.Clone(h), func(t transaction) bool { return t.LSN.Before(lsn) })
}

// events is what a reader of h must see.
func (h history) events() (events []string) {
	for _, t := range h {
		for _, place := range t.places {
			events = append(events, label(t.Commit, place))
		}
		events = append(events, "end "+t.end.String())
	}
	return events
}

// simulation is a source, its slot, and the trail that its captures have written.
type simulation struct {
	*rand.Rand
	history   history
	confirmed offsets.LSN
	records   [][]byte
}

func newSimulation(seed uint64) *simulation {
	s := &simulation{Rand: rand.New(rand.NewPCG(seed, 0)), confirmed: history{}.end()}
	for range 2 + s.IntN(20) {
		s.history = s.history.grown(s.Rand)
	}
	return s
}

// capture reads the log from the slot's position, and cuts it at places of its own.
type capture struct {
	*simulation
	builder      *lcr.BatchBuilder
	unread       []func()
	unsent       []unsentRecord
	id, batches  int64
	acknowledged offsets.LSN
	failed       bool
}

type unsentRecord struct {
	value   []byte
	reaches offsets.LSN // zero unless it completes a batch
}

func (s *simulation) startCapture() *capture {
	b := lcr.NewBatchBuilder(testSource, s.confirmed)
	c := &capture{simulation: s, builder: b, id: s.Int64(), acknowledged: s.confirmed}
	for _, t := range s.history.from(s.confirmed) {
		// A keepalive may lag, or come inside a transaction.
		c.unread = append(c.unread, func() { b.Reach(history{}.end()) }, func() { b.Begin(t.Commit, "") }, func() { b.Reach(t.idle) })
		for _, place := range t.places {
			change := &lcr.Change{Place: place, Layout: testLayout, New: lcr.Row(nil).AppendText([]byte(label(t.Commit, place)))}
			c.unread = append(c.unread, func() { _ = b.Add(change) }) // A failure shows as a missing change.
		}
		c.unread = append(c.unread, func() { b.Commit(t.end) }, func() { b.Reach(t.idle) })
	}
	end := s.history.end()
	c.unread = append(c.unread, func() { b.Reach(end) })
	return c
}

// read takes some of the log and cuts a batch, which may be empty, into one record or several.
func (c *capture) read() {
	n := min(c.IntN(12), len(c.unread))
	for _, event := range c.unread[:n] {
		event()
	}
	c.unread = c.unread[n:]
	batch, to := c.builder.Cut(c.acknowledged, false)
	if c.batches++; c.IntN(3) > 0 {
		c.unsent = append(c.unsent, unsentRecord{batch, to.Commit})
		return
	}
	pieces := slices.Collect(slices.Chunk(batch, 1+len(batch)/(2+c.IntN(2))))
	for i, piece := range pieces {
		fragment := lcr.Fragment{Writer: c.id, Number: c.batches, Index: int64(i), Count: int64(len(pieces)), Data: piece}
		c.unsent = append(c.unsent, unsentRecord{value: fragment.Encode()})
	}
	c.unsent[len(c.unsent)-1].reaches = to.Commit
}

// send gives Kafka one record. After a lost one, later ones still arrive but confirm nothing.
func (c *capture) send(lost bool) {
	record := c.unsent[0]
	c.unsent = c.unsent[1:]
	if c.failed = c.failed || lost; !lost {
		c.records = append(c.records, record.value)
	}
	if !c.failed {
		c.acknowledged = offsets.Later(c.acknowledged, record.reaches)
	}
}

// struggle interleaves two captures that lose records and are killed.
func (s *simulation) struggle() {
	captures := [2]*capture{s.startCapture(), s.startCapture()}
	for range s.IntN(150) {
		i := s.IntN(2)
		switch c, dice := captures[i], s.IntN(100); {
		case dice < 5:
			captures[i] = s.startCapture()
		case dice < 20:
			s.confirmed = offsets.Later(s.confirmed, c.acknowledged)
		case dice < 40 || len(c.unsent) == 0:
			c.read()
		default:
			c.send(s.IntN(20) == 0)
		}
	}
}

// finish has a healthy capture send the rest of the log, and then a heartbeat.
func (s *simulation) finish() {
	c := s.startCapture()
	for len(c.unread) > 0 {
		for c.read(); len(c.unsent) > 0; {
			c.send(false)
		}
	}
	heartbeat, _ := c.builder.Cut(c.acknowledged, false)
	s.records = append(s.records, heartbeat)
}

// anyBoundary returns an LSN at which a copy could have been taken, below the last transaction.
func (s *simulation) anyBoundary() offsets.LSN {
	at := s.IntN(len(s.history) - 1)
	return []offsets.LSN{s.history[at].LSN, s.history[at].end, s.history[at].idle}[s.IntN(3)]
}

// restore takes the source back, and commits other transactions until its log is longer than it was.
func (s *simulation) restore() {
	lost, kept := s.history, s.IntN(len(s.history))
	s.history, s.confirmed = slices.Clone(lost[:kept]), lost[:s.IntN(kept+1)].end()
	if s.IntN(2) == 0 { // The hardest case: the same LSNs again.
		for _, t := range lost[kept:] {
			t.XID++
			s.history = append(s.history, t)
		}
	}
	for !lost.end().Before(s.history.end()) {
		s.history = s.history.grown(s.Rand)
	}
	s.struggle()
}

package offsets

import (
	"fmt"
	"time"
)

// Commit names the last transaction that began below some position. One that
// has no Time is only a bound: nothing committed between LSN and that position.
type Commit struct {
	LSN  LSN
	XID  uint64
	Time int64 // microseconds since 1970
}

func (c Commit) isBound() bool { return c.Time == 0 }

// agrees reports whether c and other can both describe one position of one log.
func (c Commit) agrees(other Commit) bool {
	switch {
	case c.isBound() && other.isBound():
		return true
	case c.isBound():
		return other.LSN.Before(c.LSN)
	case other.isBound():
		return c.LSN.Before(other.LSN)
	}
	return c == other
}

func (c Commit) String() string {
	if c.isBound() {
		return fmt.Sprintf("no transaction since %s", c.LSN)
	}
	return fmt.Sprintf("transaction %d of %s at %s", c.XID, time.UnixMicro(c.Time).UTC().Format(time.RFC3339Nano), c.LSN)
}

// Span is the part of a source's log that one batch covers.
type Span struct {
	From, To  Position // [From, To)
	Previous  Commit   // as of From
	Confirmed LSN      // Kafka had acknowledged everything below this, so it will not come again
}

// Verdict is what a reader does with a batch.
type Verdict int

const (
	// Keep the batch's changes from the reader's position on.
	Keep Verdict = iota
	// Repeated batches lie wholly below the reader.
	Repeated
	// Early batches start above the reader; a restarted capture will send what lies between.
	Early
	// Hole means that the batch starts above the reader and nothing will fill the gap.
	Hole
)

// Cursor is a reader's place in a source's log.
type Cursor struct {
	At   Position
	Last Commit // as of At
}

// StartAt returns the cursor of a reader that holds a copy taken at lsn.
func StartAt(lsn LSN) Cursor { return Cursor{At: lsn.Boundary(), Last: Commit{LSN: lsn}} }

// Judge applies the rule by which a reader keeps each position once.
func (c Cursor) Judge(span Span) Verdict {
	switch {
	case !c.At.Before(span.To):
		return Repeated
	case !c.At.Before(span.From):
		return Keep
	case c.At.Before(span.Confirmed.Boundary()):
		return Hole
	}
	return Early
}

// ForkError says that the log no longer holds what the reader read from it.
type ForkError struct {
	At            Position
	Read, Offered Commit
}

func (e *ForkError) Error() string {
	return fmt.Sprintf("the source's history has changed, as after a restore or a failover that lost commits: "+
		"before %s the target has %s, but the source now has %s", e.At, e.Read, e.Offered)
}

// Verify checks that last, a batch's view of the log as of c.At, matches what c has read.
func (c Cursor) Verify(last Commit) error {
	if !c.Last.agrees(last) {
		return &ForkError{At: c.At, Read: c.Last, Offered: last}
	}
	return nil
}

// Bookmark is a place in one incarnation of a Kafka topic.
type Bookmark struct {
	Topic  string `json:"topic"` // the topic's id, which changes when it is made again
	Offset int64  `json:"offset"`
}

// Checkpoint is where a reader of the trail carries on. Its cursor is at a boundary.
type Checkpoint struct {
	Cursor
	// Hint is where the first batch that is not wholly below the cursor starts.
	// It only saves a scan: a wrong one loses nothing.
	Hint Bookmark
}

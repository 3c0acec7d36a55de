package apply

import (
	"slices"

	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/trail"
)

const (
	// runBudget bounds a run's memory. Two runs are alive at a time.
	runBudget = 40 << 20
	// changeCost is what a change takes beside its rows, here and in the fold.
	changeCost = 160
)

// run is changes in source order that are written together.
type run struct {
	changes []fold.Change
	// end is the boundary that they reach; nil if they stop inside a transaction.
	end       *offsets.Checkpoint
	latest    int64 // the commit time of the newest transaction, or 0
	sequences []lcr.Sequence
	marked    bool // someone waits for this run
}

// binding is how one layout's rows become a table's.
type binding struct {
	table   *fold.Table // nil if the layout's table is not ours
	from    offsets.LSN
	columns []int // as Layout.Match gives them; nil if the rows can stay as they are
	misfit  error
}

// gatherer sorts the trail's batches into runs. It does no I/O.
type gatherer struct {
	tables   map[lcr.TableID]binding
	bindings map[*lcr.Layout]*binding
	origins  map[*fold.Table]*Table
	until    *offsets.LSN // if set, it stops at this boundary
	// relisted sees each listing before any run passes it.
	relisted func(listing lcr.Listing, at offsets.LSN) error

	last    offsets.Commit
	pending run
	whole   int // of pending's changes, those below its end
	cost    int
	done    bool // until is reached
}

func newGatherer(tables []*Table, from offsets.Cursor) *gatherer {
	g := &gatherer{tables: map[lcr.TableID]binding{}, bindings: map[*lcr.Layout]*binding{}, origins: map[*fold.Table]*Table{}, last: from.Last}
	for _, table := range tables {
		g.tables[table.ID] = binding{table: fold.NewTable(table.Definition), from: table.From}
		g.origins[g.tables[table.ID].table] = table
	}
	return g
}

func (g *gatherer) bind(layout *lcr.Layout) *binding {
	b, known := g.bindings[layout]
	if !known {
		b = new(g.tables[layout.ID])
		if b.table != nil {
			if b.columns, b.misfit = layout.Match(b.table.Table); !slices.Contains(b.columns, -1) {
				b.columns = nil
			}
		}
		g.bindings[layout] = b
	}
	return b
}

// shape leaves out the generated columns.
func (b *binding) shape(row lcr.Row) lcr.Row {
	if b.columns == nil || row == nil {
		return row
	}
	kept := make(lcr.Row, 0, len(row))
	for _, column := range b.columns {
		var value lcr.Value
		if value, row = row.Next(); column >= 0 {
			kept = append(kept, value...)
		}
	}
	return kept
}

func (g *gatherer) add(step trail.Step) error {
	before := len(g.pending.changes)
	for i := range step.Batch.Transactions {
		transaction := &step.Batch.Transactions[i]
		if g.until != nil && !transaction.LSN.Before(*g.until) {
			break
		}
		if err := g.addTransaction(transaction); err != nil {
			return err
		}
		if !transaction.End.IsZero() {
			g.pending.latest = transaction.Time
			g.reach(transaction.End, step.First)
		}
	}
	switch to := step.Batch.To; {
	case g.until != nil && !to.Commit.Before(*g.until):
		g.reach(*g.until, step.First)
		g.done = true
	case to.IsBoundary():
		g.reach(to.Commit, step.Next)
	}
	if added := len(g.pending.changes) - before; added > 0 {
		g.cost += step.Size + added*changeCost
	}
	return nil
}

func (g *gatherer) reach(lsn offsets.LSN, hint offsets.Bookmark) {
	if g.pending.end == nil {
		g.pending.end = new(offsets.Checkpoint)
	}
	*g.pending.end = offsets.Checkpoint{Cursor: offsets.Cursor{At: lsn.Boundary(), Last: g.last}, Hint: hint}
	g.whole = len(g.pending.changes)
}

func (g *gatherer) addTransaction(transaction *lcr.Transaction) error {
	g.last = transaction.Commit
	for i := range transaction.Changes {
		switch change := &transaction.Changes[i]; change.Op {
		case lcr.Mark:
			g.pending.marked = true
		case lcr.Advance:
			sequence, err := change.Sequence()
			if err != nil {
				return err
			}
			g.pending.sequences = append(g.pending.sequences, sequence)
		case lcr.Relist:
			listing, err := change.Listing()
			if err == nil && g.relisted != nil {
				err = g.relisted(listing, transaction.LSN)
			}
			if err != nil {
				return err
			}
		default:
			b := g.bind(change.Layout)
			if b.table == nil || transaction.LSN.Before(b.from) {
				continue
			}
			if b.misfit != nil {
				return &schemaChange{table: b.table.ID, name: b.table.Name, at: transaction.LSN, what: b.misfit.Error()}
			}
			g.pending.changes = append(g.pending.changes, fold.Change{
				Table: b.table, Commit: transaction.LSN, Op: change.Op, Old: b.shape(change.Old), New: b.shape(change.New),
			})
		}
	}
	return nil
}

func (g *gatherer) full() bool { return g.cost >= runBudget }

func (g *gatherer) empty() bool { return !g.committable() && len(g.pending.changes) == 0 }

func (g *gatherer) committable() bool { return g.pending.end != nil }

// take returns the whole transactions gathered so far or, if there are none, the part of one.
func (g *gatherer) take() run {
	taken := g.pending
	var rest []fold.Change
	if taken.end != nil && g.whole < len(taken.changes) {
		taken.changes, rest = taken.changes[:g.whole], slices.Clone(taken.changes[g.whole:])
	}
	g.cost = g.cost * len(rest) / max(len(g.pending.changes), 1)
	g.pending, g.whole = run{changes: rest, marked: taken.marked && rest != nil}, 0
	return taken
}

package apply

import (
	"slices"

	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/rules"
	"github.com/millrace-db/millrace/internal/trail"
)

const (
	// runBudget bounds a run's memory. Two runs are alive at a time.
	runBudget = 40 << 20
	// changeCost is what a change takes beside its rows, here and in the fold.
	changeCost = 96
	// valueCost is what each of its columns takes in a statement's parameters, even when null.
	valueCost = 12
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

// binding is how one layout's changes become a table's.
type binding struct {
	table  *Table // nil if the layout's table is not ours
	shape  *fold.Table
	from   offsets.LSN
	rules  *rules.Binding
	misfit error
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
		shape := fold.NewTable(table.Shape)
		g.tables[table.ID], g.origins[shape] = binding{table: table, shape: shape, from: table.From}, table
	}
	return g
}

func (g *gatherer) bind(layout *lcr.Layout) *binding {
	b, known := g.bindings[layout]
	if !known {
		b = new(g.tables[layout.ID])
		if b.table != nil {
			b.rules, b.misfit = b.table.plan.Bind(layout)
		}
		g.bindings[layout] = b
	}
	return b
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
	if len(g.pending.changes) > before {
		g.cost += step.Size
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
			if err := g.addChange(change, transaction); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *gatherer) addChange(change *lcr.Change, transaction *lcr.Transaction) error {
	b := g.bind(change.Layout)
	if b.table == nil || transaction.LSN.Before(b.from) {
		return nil
	}
	if b.misfit != nil {
		return &schemaChange{table: b.table.ID, name: b.table.Name, at: transaction.LSN, cause: b.misfit}
	}
	shaped, keep, err := b.rules.Apply(change, transaction)
	if err != nil {
		return &ruleFailure{name: b.table.Name, at: transaction.LSN, cause: err}
	}
	if keep {
		g.cost += changeCost + valueCost*len(b.shape.Written)
		g.pending.changes = append(g.pending.changes, fold.Change{Table: b.shape, Commit: transaction.LSN, Op: shaped.Op, Old: shaped.Old, New: shaped.New})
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

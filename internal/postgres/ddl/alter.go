package ddl

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// OID is a target's own identifier for a table.
type OID = lcr.TableID

// Change takes one table or partitioned table to its next definition, whose name it already has.
type Change struct {
	Table  OID
	Parent OID // the table that it is to be a partition of, if the target has that
	// Old and Next say what has changed. Old may be behind the target, whose catalog says what is left to do.
	Old, Next *lcr.Table
	Root      *lcr.Table // the topmost of Old's ancestors, as it was last changed
	Created   bool       // by Millrace
	Lagging   bool       // rows that await a load lie under it, and need not meet new constraints

	Backfills map[string]string // what present rows hold in a new column
	Spared    []int32           // the columns that stay, by number, although Next lacks them
	Kept      []string          // the columns that have stayed so; Alter brings it up to date

	// Alter sets these. Reached is Next, less what lagging rows prevent. Links is what is left for Link.
	Reached *lcr.Table
	Links   lcr.Table
}

// Job is changes that are made together.
type Job struct {
	Changes []*Change // with all their ancestors
	Estate  Estate
	// Holds reports whether a column of one type can take every value of another.
	Holds func(target, source string) bool
	// With Reload, rows are replaced rather than kept. Clear, if set, runs
	// before the first statement, and Fill once the columns are in place.
	Reload      bool
	Clear, Fill func(context.Context) error
}

// Alter reshapes tables in place, in the open transaction, and reports whether that took any statement.
// What the user has added stays. What rests on a changed part is lifted and put back, but never cascaded.
func Alter(ctx context.Context, conn *pgx.Conn, job Job) (altered bool, err error) {
	a := &alteration{Job: job, lifter: lifter{conn: conn, estate: job.Estate}}
	for _, change := range job.Changes {
		depth := len(change.Next.Ancestors)
		for len(a.levels) <= depth {
			a.levels = append(a.levels, nil)
		}
		a.levels[depth] = append(a.levels[depth], &reshaping{Change: change, alteration: a})
	}
	if err := a.survey(ctx); err != nil {
		return false, err
	}
	if altered = a.hasWork(); altered {
		if err := a.carryOut(ctx); err != nil {
			return true, err
		}
	}
	for _, r := range slices.Concat(a.levels...) {
		r.conclude()
	}
	return altered, nil
}

// A phase plans one kind of step for a table, as the target has it at that moment.
type phase func(*reshaping)

var (
	// These go from the root down, since a partition takes most of them from its parent.
	beforeRows = []phase{
		(*reshaping).detach, (*reshaping).disinherit, (*reshaping).renameColumns, (*reshaping).dropForeignKeys, (*reshaping).dropParts,
		(*reshaping).liftFromColumns, (*reshaping).releaseSequences, (*reshaping).loosenColumns, (*reshaping).dropColumns,
		(*reshaping).retypeColumns, (*reshaping).dropSequences, (*reshaping).claimNames, (*reshaping).renameParts, (*reshaping).renameSequences,
		(*reshaping).addColumns, (*reshaping).settleColumns, (*reshaping).nameNotNulls, (*reshaping).settleSequences,
		(*reshaping).adjustSequences, (*reshaping).setOptions,
	}
	// These go from the partitions up, so that a parent adopts indexes that have the source's names.
	afterRows = []phase{(*reshaping).addParts, (*reshaping).setReplicaIdentity}
)

// alteration is one call of Alter.
type alteration struct {
	Job
	lifter
	levels [][]*reshaping // by the number of ancestors
}

// atLeast reports whether the target has that major version, or a later one.
func (a *alteration) atLeast(major int) bool { return session.MajorVersion(a.conn.PgConn()) >= major }

func (a *alteration) hasWork() bool {
	for _, r := range slices.Concat(a.levels...) {
		for _, plan := range slices.Concat(beforeRows, afterRows) {
			trial := *r
			if plan(&trial); len(trial.steps) > 0 {
				return true
			}
		}
	}
	return false
}

func (a *alteration) carryOut(ctx context.Context) error {
	if a.Clear != nil {
		if err := a.Clear(ctx); err != nil {
			return err
		}
		// Until Clear had its lock, another table's reload could take a link or a foreign key off this one.
		if err := a.survey(ctx); err != nil {
			return err
		}
	}
	for _, r := range slices.Concat(a.levels...) {
		if needs := r.needs(); needs != nil {
			if err := ProvideNeeds(ctx, a.conn, needs); err != nil {
				return err
			}
		}
	}
	if err := a.runPhases(ctx, beforeRows, a.levels); err != nil {
		return err
	}
	if a.Fill != nil {
		if err := a.Fill(ctx); err != nil {
			return err
		}
	}
	upwards := slices.Clone(a.levels)
	slices.Reverse(upwards)
	if err := a.runPhases(ctx, afterRows, upwards); err != nil {
		return err
	}
	return a.putBack(ctx)
}

// runPhases looks at the target again after each level's steps, since those reach other tables and parts.
func (a *alteration) runPhases(ctx context.Context, phases []phase, levels [][]*reshaping) error {
	for _, plan := range phases {
		for _, level := range levels {
			var steps []step
			for _, r := range level {
				plan(r)
				steps, r.steps = append(steps, r.steps...), nil
			}
			if len(steps) == 0 {
				continue
			}
			for _, take := range append(steps, a.survey) {
				if err := take(ctx); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (a *alteration) survey(ctx context.Context) error {
	var tables []OID
	for _, change := range a.Changes {
		tables = append(tables, change.Table)
	}
	found, err := readPresent(ctx, a.conn, tables)
	if err != nil {
		return err
	}
	for _, r := range slices.Concat(a.levels...) {
		if r.live = found[r.Table]; r.live == nil {
			return errGone(r.Next.Name)
		}
		if r.first == nil {
			r.begin()
		}
		r.locateColumns()
	}
	return nil
}

package apply

import (
	"context"
	"errors"

	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
)

// Policy says what becomes of a change that does not fit the target.
type Policy struct {
	OnError  string // stop, queue or overwrite
	Handling func(lcr.Listing) Handling
}

// Handling is what a route's rules say of one table's changes.
type Handling struct {
	CompareOld                 bool
	ApplyHandler, ErrorHandler string // functions in the target
}

// Resolver is what a Policy needs of a Session.
type Resolver interface{}

// runWriter writes one stream's runs.
type runWriter struct {
	policy  *Policy
	session Session
	tables  map[*fold.Table]*Table
}

func newRunWriter(policy *Policy, session Session, tables map[*fold.Table]*Table) *runWriter {
	return &runWriter{policy: policy, session: session, tables: tables}
}

// write sends nets, the fold of the run's changes.
func (w *runWriter) write(ctx context.Context, r run, nets []fold.Net) error {
	return w.bisect(ctx, r.changes, nets)
}

// bisect tries each half in turn if the target refuses the whole, so at worst the changes go one by one as the source made them.
func (w *runWriter) bisect(ctx context.Context, changes []fold.Change, nets []fold.Net) error {
	if len(changes) == 0 {
		return nil
	}
	err := w.session.Write(ctx, nets)
	rejection, rejected := errors.AsType[*Rejection](err)
	if !rejected {
		return err
	}
	if len(changes) == 1 {
		return &misfit{change: changes[0], cause: rejection.Cause}
	}
	for _, half := range [][]fold.Change{changes[:len(changes)/2], changes[len(changes)/2:]} {
		if err := w.bisect(ctx, half, fold.Fold(half)); err != nil {
			return err
		}
	}
	return nil
}

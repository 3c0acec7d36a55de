package target

import (
	"context"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/furniture"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

// errandsPerTrip trades round trips against what is done twice when one errand fails.
const errandsPerTrip = 50

// errand is statements that succeed or fail together, for the sake of one piece.
type errand struct {
	entry      *furniture.Entry
	statements []string
	done       func()                    // may be nil
	refused    func(refusal error) error // may be nil; an error ends all work
}

// warn returns the answer to a refusal that the route can live with.
func warn(ctx context.Context, e *furniture.Entry, warning string) func(error) error {
	return func(refusal error) error {
		if e.Warns() {
			zerolog.Ctx(ctx).Warn().Err(withDetail(refusal)).Stringer("object", &e.Wanted).Msg(warning)
		}
		return nil
	}
}

// runErrands runs errands in order, so many at a time.
func (w *writer) runErrands(ctx context.Context, errands []errand, atATime int) error {
	for group := range slices.Chunk(errands, atATime) {
		var statements []string
		for _, e := range group {
			statements = append(statements, e.statements...)
		}
		// A label of an enum from the same transaction can be used only if neither came under a savepoint.
		topLevel := slices.ContainsFunc(group, func(e errand) bool { return e.entry.Wanted.Kind == lcr.ObjectEnum && len(e.statements) > 0 })
		refusal, err := w.underSavepoint(ctx, statements, topLevel)
		switch {
		case err != nil:
		case refusal == nil:
			for _, e := range group {
				if e.done != nil {
					e.done()
				}
			}
		case len(group) > 1:
			err = w.runErrands(ctx, group, 1)
		case group[0].refused != nil:
			err = group[0].refused(refusal)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// underSavepoint counts exhausted resources as a refusal, since the tables must not wait for ever for an object.
// With rehearse, it runs the statements a second time, outside the savepoint.
func (w *writer) underSavepoint(ctx context.Context, statements []string, rehearse bool) (refusal, err error) {
	const outOfResources = "53"
	if len(statements) == 0 {
		return nil, nil
	}
	script := strings.Join(statements, ";\n")
	attempt := script
	if rehearse {
		attempt = "SAVEPOINT rehearsal;" + script + ";\nROLLBACK TO rehearsal"
	}
	err = w.patiently(ctx, func() error { return w.exec(ctx, attempt) })
	switch {
	case retry.IsFinal(err) || strings.HasPrefix(session.State(err), outOfResources):
		return err, nil
	case err == nil && rehearse:
		err = w.exec(ctx, script)
	}
	return nil, err
}

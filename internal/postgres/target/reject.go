package target

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/retry"
)

// expectation is the number of rows that a statement must touch.
type expectation struct {
	rows      int
	otherwise *apply.Rejection // what another number means, if that is known
}

var (
	anyCount = expectation{rows: -1}

	rowMissing = &apply.Rejection{Kind: apply.MissingRow, Cause: errors.New("the row is missing")}
	rowDiffers = &apply.Rejection{Kind: apply.OldDiffers, Cause: errors.New("the row is not what the source had before the change")}
	// hidden is never about a single change, so no user sees it.
	hidden = &apply.Rejection{Cause: errors.New("folding may hide an error")}
)

func (e expectation) check(tag pgconn.CommandTag) error {
	switch got := int(tag.RowsAffected()); {
	case e == anyCount || got == e.rows:
		return nil
	case e.otherwise != nil:
		return retry.Stop(e.otherwise)
	default:
		return retry.Stopf("it touched %d rows instead of %d", got, e.rows)
	}
}

func checkCount(tag pgconn.CommandTag, want int) error { return expectation{rows: want}.check(tag) }

// kinds sorts by SQLSTATE, or else by its class. Any other error says nothing about the row.
var kinds = map[string]apply.Kind{
	pgerrcode.UniqueViolation:      apply.DuplicateKey,
	pgerrcode.ExclusionViolation:   apply.DuplicateKey,  // an exclusion constraint
	pgerrcode.NoDataFound:          apply.MissingRow,    // no_data_found, from a handler
	"22":                           apply.RejectedValue, // a data exception
	"23":                           apply.RejectedValue, // any other constraint
	pgerrcode.ProgramLimitExceeded: apply.RejectedValue, // too large for an index or a page
	pgerrcode.RaiseException:       apply.RejectedValue, // RAISE EXCEPTION in a trigger or a handler
	pgerrcode.AssertFailure:        apply.RejectedValue, // ASSERT
}

// reject names a write's final error.
func reject(err error) *apply.Rejection {
	if known, ok := errors.AsType[*apply.Rejection](err); ok {
		return known
	}
	rejection := &apply.Rejection{Cause: withDetail(err)}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		rejection.Kind, rejection.Constraint = cmp.Or(kinds[refusal.Code], kinds[fmt.Sprintf("%.2s", refusal.Code)]), refusal.ConstraintName
	}
	return rejection
}

// withDetail adds what the server said beside its message, such as the key that is taken or the line of a COPY.
func withDetail(err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	const longest = 300
	for _, detail := range []string{refusal.Detail, refusal.Where} {
		if detail != "" {
			err = fmt.Errorf("%w; %.*s", err, longest, strings.TrimSuffix(detail, "."))
		}
	}
	return err
}

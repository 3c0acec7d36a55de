package target

import (
	"context"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/furniture"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

// errandsPerTrip trades round trips against what is done twice when one errand fails.
const errandsPerTrip = 50

// errand is statements that succeed or fail together, for the sake of one piece.
type errand struct {
	piece      *lcr.Piece
	statements []string
}

// place does the work that is due. What the target refuses is a warning, and a piece is tried again at the next join.
func (f *furnishing) place(ctx context.Context, choice *furniture.Choice) error {
	exists, err := ddl.Existing(ctx, f.conn, f.latest.Pieces)
	if err != nil {
		return err
	}
	work := choice.Due(f.ledger, exists)
	log := zerolog.Ctx(ctx)
	for _, o := range choice.LeftOut {
		log.Debug().Stringer("object", o.Piece).Str("needs", o.Cause.Label).Msg("objects are left out, because " + o.Reason)
	}

	var making []errand
	for _, p := range work.Adopt {
		making = append(making, errand{p, p.Restrict})
	}
	for _, p := range work.Create {
		making = append(making, errand{p, slices.Concat(p.Create, p.Restrict)})
	}
	// Definitions are read as the source printed them. A function's text may mention what comes later.
	if err := f.exec(ctx, "SET LOCAL search_path = ''; SET LOCAL check_function_bodies = off"); err != nil {
		return err
	}
	made, err := f.runErrands(ctx, making, errandsPerTrip, "an object is left out, because the target refused it")
	if err != nil {
		return err
	}
	var comments, fills []errand
	for _, p := range made {
		f.ledger[p.Key] = furniture.Made
		comments = append(comments, commentErrands(p, nil)...)
		if p.Fill != "" {
			fills = append(fills, errand{p, []string{p.Fill}})
		}
		if p.Caveat != "" {
			log.Warn().Stringer("object", p).Msg(p.Caveat)
		}
	}
	tables := map[lcr.Name]*counterpart{}
	for i, t := range f.tables {
		tables[t.source.Name] = &f.tables[i]
	}
	for _, p := range work.Comment {
		comments = append(comments, commentErrands(p, tables[p.Name])...)
	}
	if _, err := f.runErrands(ctx, comments, errandsPerTrip, "a comment is left out, because the target refused it"); err != nil {
		return err
	}
	// The functions that a materialized view calls may rely on the usual search path.
	if err := f.exec(ctx, "SET LOCAL search_path TO DEFAULT"); err != nil {
		return err
	}
	if _, err := f.runErrands(ctx, fills, 1, "a materialized view is not populated: run REFRESH on the target"); err != nil {
		return err
	}
	return f.save(ctx)
}

// commentErrands takes the counterpart if the piece is a table.
func commentErrands(p *lcr.Piece, table *counterpart) (errands []errand) {
	for _, c := range p.Comments {
		on := c.On
		switch {
		case table == nil:
		case on != "":
			if furniture.Differ(table.source, table.target) {
				continue
			}
		case c.Column == 0:
			on = "TABLE " + session.Table(table.target.Name)
		default:
			column, found := columnNumbered(table.target, c.Column)
			if !found {
				continue
			}
			on = "COLUMN " + session.Table(table.target.Name) + "." + session.Identifier(column)
		}
		errands = append(errands, errand{p, []string{"COMMENT ON " + on + " IS " + session.Literal(c.Text)}})
	}
	return errands
}

// runErrands runs errands in order, so many at a time. It logs the warning for each that fails, and returns the others' pieces.
func (w *writer) runErrands(ctx context.Context, errands []errand, atATime int, warning string) (done []*lcr.Piece, err error) {
	for group := range slices.Chunk(errands, atATime) {
		var statements []string
		var pieces []*lcr.Piece
		for _, e := range group {
			statements, pieces = append(statements, e.statements...), append(pieces, e.piece)
		}
		refusal, err := w.underSavepoint(ctx, statements)
		if refusal != nil && err == nil && len(group) > 1 {
			pieces, err = w.runErrands(ctx, group, 1, warning)
		} else if refusal != nil {
			zerolog.Ctx(ctx).Warn().Err(withDetail(refusal)).Stringer("object", pieces[0]).Msg(warning)
			pieces = nil
		}
		if err != nil {
			return nil, err
		}
		done = append(done, pieces...)
	}
	return done, nil
}

// underSavepoint counts exhausted resources as a refusal, since the tables must not wait for ever for an object.
func (w *writer) underSavepoint(ctx context.Context, statements []string) (refusal, err error) {
	const savepoint, outOfResources = "SAVEPOINT millrace_furnish", "53"
	// On its own, because a script with a syntax error fails before its first statement runs.
	if err := w.exec(ctx, savepoint); err != nil {
		return nil, err
	}
	err = w.exec(ctx, strings.Join(append(statements, "RELEASE "+savepoint), ";\n"))
	if !retry.IsFinal(err) && !strings.HasPrefix(session.State(err), outOfResources) {
		return nil, err
	}
	return err, w.exec(ctx, "ROLLBACK TO "+savepoint+"; RELEASE "+savepoint)
}

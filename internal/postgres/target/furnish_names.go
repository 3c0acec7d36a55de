package target

import (
	"context"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/furniture"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

// look finds the entries' objects on the target. One that has its new name already, by another route's doing, has Moved.
func (f *furnishing) look(ctx context.Context, entries []*furniture.Entry) error {
	var sought []ddl.Sought
	for _, e := range entries {
		if sought = append(sought, ddl.Sought{Piece: f.ledger.Site(e), Local: e.Local}); e.Moves() {
			sought = append(sought, ddl.Sought{Piece: f.destination(e), Local: e.Local})
		}
	}
	found, err := ddl.Sight(ctx, f.conn, sought)
	if err != nil {
		return err
	}
	var moved []*furniture.Entry
	for _, e := range entries {
		f.seen[e], found = found[0], found[1:]
		if e.Moves() {
			// An extension is found whatever its schema.
			if there := found[0]; there != nil && e.Wanted.Kind != lcr.ObjectExtension && (f.seen[e] == nil || there.ID == e.Local) {
				f.seen[e], moved = there, append(moved, e)
			}
			found = found[1:]
		}
		if seen := f.seen[e]; seen != nil && seen.ID != e.Local {
			e.Local = seen.ID
			f.ledger.Touch(e)
		}
	}
	for _, e := range moved {
		f.ledger.Moved(e, e.Wanted.Name, e.Wanted.Arguments)
	}
	return nil
}

// survey looks, and notes what has come and gone.
func (f *furnishing) survey(ctx context.Context, entries []*furniture.Entry) error {
	if err := f.look(ctx, entries); err != nil {
		return err
	}
	lifted := f.lifted()
	for _, e := range entries {
		f.ledger.Survey(e, f.seen[e] != nil, lifted)
	}
	return nil
}

// site returns an entry's object as the last look found it.
func (f *furnishing) site(e *furniture.Entry) *lcr.Piece {
	site := *f.ledger.Site(e)
	if seen := f.seen[e]; seen != nil && site.Kind == lcr.ObjectFunction {
		site.Arguments = seen.Arguments
	}
	return &site
}

// destination returns the wanted version of an entry, on the table that a trigger has on the target.
func (f *furnishing) destination(e *furniture.Entry) *lcr.Piece {
	to := e.Wanted
	if to.Kind == lcr.ObjectTrigger || to.Kind == lcr.ObjectTriggerState {
		to.Name = f.ledger.Site(e).Name
	}
	return &to
}

// drop removes what the source has dropped. What something on the target still uses stays owed.
func (f *furnishing) drop(ctx context.Context, entries []*furniture.Entry) error {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e *furniture.Entry) bool { return !e.Gone || !e.Holds() })
	if err := f.survey(ctx, entries); err != nil {
		return err
	}
	shared, err := f.heldByOthers(ctx, entries)
	if err != nil {
		return err
	}
	var errands []errand
	for _, e := range entries {
		switch site := f.site(e); {
		case !e.Holds() || f.seen[e].Owned:
		case site.Kind == lcr.ObjectSchema && site.Name.Schema == "public", slices.Contains(shared, f.holding(e)),
			e.Standing == furniture.Found && (site.Kind == lcr.ObjectExtension || slices.Contains(furniture.ByHand, site.Kind)):
			f.ledger.Release(e)
		default:
			errands = append(errands, errand{e, []string{ddl.DropPiece(site)}, func() { f.ledger.Release(e) }, func(refusal error) error {
				if session.State(refusal) != pgerrcode.DependentObjectsStillExist {
					return warn(ctx, e, "an object that the source has dropped stays, because the target refused to drop it")(refusal)
				}
				if f.job != nil && f.round.Retry && e.Warns() {
					zerolog.Ctx(ctx).Info().Err(withDetail(refusal)).Stringer("object", &e.Wanted).Msg("an object that the source has dropped stays while it is in use")
				}
				return nil
			}})
		}
	}
	return f.runErrands(ctx, errands, errandsPerTrip)
}

// vacate frees the names that other objects are to have. An object that only holds others, or a routine
// that can be replaced, serves its successor instead, so that what rests on it follows.
func (f *furnishing) vacate(ctx context.Context) error {
	clashes := f.round.Clashes()
	slices.SortStableFunc(clashes, func(a, b furniture.Clash) int { return renameRank(a.Holder) - renameRank(b.Holder) })
	for _, clash := range clashes {
		holder, heir := clash.Holder, clash.Heir
		if err := f.survey(ctx, []*furniture.Entry{holder}); err != nil {
			return err
		}
		site, succeeds := f.site(holder), holder.Gone && !heir.Holds()
		if !holder.Holds() || !holder.Gone && !holder.Moves() ||
			site.Kind == lcr.ObjectFunction && (site.Arguments != heir.Wanted.Arguments || site.Name != heir.Wanted.Name) {
			continue
		}
		if succeeds && site.Kind == lcr.ObjectFunction {
			if succeeds = len(heir.Wanted.Create) > 0; succeeds {
				refusal, err := f.underSavepoint(ctx, ddl.Replacement(&heir.Wanted), false)
				if succeeds = refusal == nil; err != nil {
					return err
				}
			}
		}
		if succeeds && slices.Contains([]lcr.ObjectKind{lcr.ObjectSchema, lcr.ObjectExtension, lcr.ObjectFunction}, site.Kind) {
			f.ledger.Bequeath(holder, heir)
			continue
		}
		if err := f.runErrands(ctx, []errand{f.moving(ctx, holder, ddl.Aside(site, holder.Local))}, 1); err != nil {
			return err
		}
	}
	return nil
}

// renameRank puts first what other objects are named by.
func renameRank(e *furniture.Entry) int {
	switch e.Wanted.Kind {
	case lcr.ObjectSchema:
		return 0
	case lcr.ObjectFunction, lcr.ObjectTrigger, lcr.ObjectTriggerState:
		return 2
	}
	return 1
}

// move gives objects their new names.
func (f *furnishing) move(ctx context.Context) error {
	for rank := range 3 {
		entries := slices.DeleteFunc(f.round.Changing(), func(e *furniture.Entry) bool { return !e.Moves() || renameRank(e) != rank })
		if err := f.survey(ctx, entries); err != nil {
			return err
		}
		var errands []errand
		for _, e := range entries {
			if !e.Moves() {
				continue
			}
			job := f.moving(ctx, e, f.destination(e))
			if rank == 0 {
				if whole, err := f.movesWhole(ctx, e); err != nil {
					return err
				} else if !whole {
					f.ledger.Abandon(e)
					continue
				}
			} else if to := e.Wanted.Name.Schema; to != e.Former.Name.Schema && e.Wanted.Kind != lcr.ObjectTrigger {
				job.statements = append([]string{ddl.ProvideSchemaOf(&e.Wanted)}, job.statements...)
			}
			errands = append(errands, job)
		}
		if err := f.runErrands(ctx, errands, errandsPerTrip); err != nil {
			return err
		}
	}
	return nil
}

const schemaMovesWhole = `
	SELECT NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = $3::text OR nspname = $2::text AND NOT pg_has_role(nspowner, 'USAGE'))
		AND NOT EXISTS (SELECT FROM millrace.tables WHERE schema_name = $2 AND relation IS NOT NULL
			AND (route <> $1 OR definition #>> '{name,schema}' <> $2))`

// movesWhole reports whether a schema can be renamed. If it cannot, or that would take along tables which must stay, its objects move one by one.
func (f *furnishing) movesWhole(ctx context.Context, e *furniture.Entry) (whole bool, err error) {
	err = f.conn.QueryRow(ctx, schemaMovesWhole, f.route(), e.Former.Name.Schema, e.Wanted.Name.Schema).Scan(&whole)
	return whole, err
}

func (f *furnishing) moving(ctx context.Context, e *furniture.Entry, to *lcr.Piece) errand {
	site := f.site(e)
	job := errand{e, ddl.MovePiece(site, to, e.Local), func() {
		f.ledger.Moved(e, to.Name, to.Arguments)
		if renameRank(e) < 2 {
			clear(f.shapes) // They hold the names of types.
		}
	}, warn(ctx, e, "an object keeps its former name, because the target refused the new one")}
	if slices.Contains([]lcr.ObjectKind{lcr.ObjectEnum, lcr.ObjectComposite, lcr.ObjectDomain, lcr.ObjectRange}, site.Kind) {
		// A table would take whatever has the name for the source's type.
		job.refused = func(refusal error) error {
			return retry.Stopf("cannot rename the %s %s to %s on site %s: %w; rename it there by hand, after whatever has that name, and start again",
				site.Kind, site.Name, to.Name, f.Site, withDetail(refusal))
		}
	}
	return job
}

package ddl

import (
	"context"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

var (
	liftDependentsQuery  = query("lift_dependents")
	liftForeignKeysQuery = query("lift_foreign_keys")
	liftInheritanceQuery = query("lift_inheritance")
	liftUnprovenQuery    = query("lift_unproven")
)

// lifted is something that rests on a table, and is out of the way for the moment.
type lifted struct {
	Label   string   `json:"label"`
	Lift    string   `json:"lift"`
	PutBack []string `json:"put_back"`
	Fill    string   `json:"fill"`

	// It is one of these: an object, a trigger on the table that Object names, a link, or a foreign key.
	Object     lcr.Object `json:"object"`
	Trigger    string     `json:"trigger"`
	Table      OID        `json:"table"`
	ForeignKey string     `json:"foreign_key"`
	Root       OID        `json:"root"` // of a partition's link
}

func (l *lifted) dependent() Dependent {
	d := Dependent{Table: l.Table, ForeignKey: l.ForeignKey}
	if l.Trigger != "" {
		d.Piece = objectKey{lcr.ObjectTrigger, l.Object.Schema, l.Object.Name, l.Trigger}.String()
	} else if l.Object.Kind != "" {
		d.Piece = keyOf(l.Object).String()
	}
	return d
}

// lifter takes out what only the target knows to rest on a table, and puts it back in the same transaction.
type lifter struct {
	conn   *pgx.Conn
	estate Estate
	lifts  [][]lifted // each in an order fit for putting back
}

// liftDependents lifts the views, triggers, rules, policies and routines that use these columns, or else the tables.
func (l *lifter) liftDependents(ctx context.Context, tables []OID, columns []string) error {
	found, err := l.find(ctx, liftDependentsQuery, tables, columns)
	if err != nil {
		return err
	}
	return l.lift(ctx, found)
}

// liftForeignKeys lifts those that rest on these indexes or have these columns, or else all that refer to the table.
func (l *lifter) liftForeignKeys(ctx context.Context, table OID, indexes, columns []string) error {
	found, err := l.find(ctx, liftForeignKeysQuery, table, indexes, columns)
	if err != nil {
		return err
	}
	return l.lift(ctx, found)
}

// liftInheritance leaves a user's child in place, to take its parent's changes from the server.
func (l *lifter) liftInheritance(ctx context.Context, table OID, upwards bool) error {
	found, err := l.find(ctx, liftInheritanceQuery, table, upwards)
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(link lifted) (users bool) {
		if err == nil {
			users, err = l.isUsers(ctx, link)
		}
		return users
	})
	if err != nil {
		return err
	}
	return l.lift(ctx, found)
}

// PastUnproven runs write while a table is without its NOT VALID checks, which the source's older rows may break.
func PastUnproven(ctx context.Context, conn *pgx.Conn, table OID, write func() error) error {
	l := lifter{conn: conn}
	found, err := l.find(ctx, liftUnprovenQuery, table)
	if err == nil {
		err = l.lift(ctx, found)
	}
	if err == nil {
		err = write()
	}
	if err != nil {
		return err
	}
	return l.putBack(ctx)
}

func (l *lifter) find(ctx context.Context, query string, args ...any) (found []lifted, err error) {
	err = qualified(ctx, l.conn, func() error {
		rows, _ := l.conn.Query(ctx, query, args...)
		found, err = pgx.CollectRows(rows, pgx.RowTo[lifted])
		return err
	})
	return found, err
}

// isUsers is false for what the route makes again when it can.
func (l *lifter) isUsers(ctx context.Context, item lifted) (bool, error) {
	if item.dependent() == (Dependent{}) {
		return true, nil
	}
	ours, err := l.estate.Owns(ctx, item.dependent())
	return !ours, err
}

func (l *lifter) lift(ctx context.Context, found []lifted) error {
	for _, item := range slices.Backward(found) {
		if err := run(ctx, l.conn, item.Lift); isRefusal(err) {
			return item.inTheWay(err)
		} else if err != nil {
			return err
		}
	}
	l.lifts = append(l.lifts, found)
	return nil
}

// putBack leaves out what is the route's and no longer fits: the other end has yet to be loaded, or the source has dropped it.
func (l *lifter) putBack(ctx context.Context) error {
	for _, items := range slices.Backward(l.lifts) {
		for _, item := range items {
			if err := l.restore(ctx, item); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lifter) restore(ctx context.Context, item lifted) error {
	refusal, err := attempt(ctx, l.conn, item.PutBack...)
	if err == nil && item.ForeignKey != "" && session.State(refusal) == pgerrcode.ForeignKeyViolation {
		item.PutBack[0] += " NOT VALID"
		refusal, err = attempt(ctx, l.conn, item.PutBack...)
	}
	switch {
	case err != nil:
	case refusal != nil:
		var users bool
		if users, err = l.isUsers(ctx, item); err == nil && users {
			err = item.inTheWay(refusal)
		} else if piece := item.dependent().Piece; err == nil && piece != "" {
			err = l.estate.Owe(ctx, piece)
		}
	case item.Fill != "":
		if refusal, err = attempt(ctx, l.conn, item.Fill); refusal != nil {
			zerolog.Ctx(ctx).Warn().Err(refusal).Msg("the " + item.Label + " is not populated: run REFRESH on the target")
		}
	}
	return err
}

func (l *lifted) inTheWay(cause error) error {
	return retry.Stopf("the target's %s is in the way (%s): drop or change it there", l.Label, cause.Error())
}

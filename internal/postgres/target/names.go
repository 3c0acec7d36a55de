package target

import (
	"context"
	_ "embed"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

var (
	//go:embed queries/holders.sql
	holdersQuery string
	//go:embed queries/belongings.sql
	belongingsQuery string
)

// holder is what has a name that is claimed.
type holder struct {
	Claim     int
	ID        ddl.OID
	Kind      string // pg_class.relkind
	Inherited bool
	Table     ddl.OID // itself, if it belongs to none
}

func (w *writer) holders(ctx context.Context, claims ...ddl.Claim) ([]holder, error) {
	var schemas, names []string
	for _, claim := range claims {
		schemas, names = append(schemas, claim.Name.Schema), append(names, claim.Name.Table)
	}
	rows, _ := w.conn.Query(ctx, holdersQuery, schemas, names)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[holder])
}

func (e *estate) MakeWay(ctx context.Context, claims []ddl.Claim) error {
	blocked, err := e.clear(ctx, claims...)
	if err != nil || len(blocked) == 0 {
		return err
	}
	return retry.Stopf("the route needs the name %s, which something else has on the target: rename or drop that, "+
		"or give the table another name by a rule", claims[blocked[0].Claim].Name)
}

// clear moves aside what it may, and returns what still stands in the way.
func (e *estate) clear(ctx context.Context, claims ...ddl.Claim) (blocked []holder, err error) {
	found, err := e.holders(ctx, claims...)
	if err != nil {
		return nil, err
	}
	for _, h := range found {
		claim := claims[h.Claim]
		held, err := e.holdingOf(ctx, h.Table)
		if err != nil {
			return nil, err
		}
		if h.isClaimed(claim, held) {
			continue
		}
		if h.Kind == "S" && h.Table == h.ID {
			if freed, err := e.retireSequence(ctx, claim.Name); err != nil {
				return nil, err
			} else if freed {
				continue
			}
		}
		yields, err := e.yields(ctx, h, held, claim.Name.Table)
		if err == nil && yields {
			err = e.moveAside(ctx, claim.Name)
		}
		if err != nil {
			return nil, err
		}
		if !yields {
			blocked = append(blocked, h)
		}
	}
	return blocked, nil
}

// isClaimed reports whether h is the very sequence that is wanted, with no owner or with its former one.
func (h holder) isClaimed(claim ddl.Claim, owner holding) bool {
	return h.Kind == "S" && claim.Sequence != 0 && (h.Table == h.ID || owner.Shape != nil &&
		slices.ContainsFunc(owner.Shape.Needs, func(o lcr.Object) bool { return o.Kind == lcr.ObjectSequence && o.ID == claim.Sequence }))
}

// yields reports whether a name is one that the source no longer gives its holder.
func (e *estate) yields(ctx context.Context, h holder, held holding, name string) (bool, error) {
	isIndex := h.Kind == "i" || h.Kind == "I"
	switch {
	case held.Shape == nil, isIndex && !h.Inherited && !ddl.HasIndex(held.Shape, name):
		return false, nil
	case e.changing[h.Table], held.State == heldAsLeftover:
		return true, nil
	}
	current, _, err := e.rowsUnder(ctx, h.Table)
	return len(current) == 0, err
}

// rowsUnder sorts the route's tables among a table and its partitions. The stale ones await a load, or its end.
// A first load counts as current, since it goes straight to a table that has the source's present definition.
func (e *estate) rowsUnder(ctx context.Context, table ddl.OID) (current, stale []ddl.OID, err error) {
	err = e.conn.QueryRow(ctx, `
		SELECT array_agg(relation::oid::int8) FILTER (WHERE NOT stale), array_agg(relation::oid::int8) FILTER (WHERE stale)
		FROM millrace.tables, LATERAL (SELECT table_id = ANY ($3::int8[] || 0::int8) OR state = $4 OR state = $5 AND filled AND NOT bare) s(stale)
		WHERE route = $1 AND relation = ANY ($2::int8::oid::regclass || ARRAY(SELECT relid FROM pg_partition_tree($2::int8::oid)))`,
		e.route(), table, e.stale, apply.Waiting, apply.Loading).Scan(&current, &stale)
	return current, stale, err
}

// freeName returns a name that neither a relation nor a type has in any of the schemas.
func (w *writer) freeName(ctx context.Context, name string, schemas ...string) (free string, err error) {
	free = ddl.FreeName(name, func(candidate string) (taken bool) {
		if err == nil {
			err = w.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace n WHERE nspname = ANY ($2) AND (
				EXISTS (SELECT FROM pg_class WHERE (relname, relnamespace) = ($1, n.oid)) OR
				EXISTS (SELECT FROM pg_type WHERE (typname, typnamespace) = ($1, n.oid))))`, candidate, schemas).Scan(&taken)
		}
		return taken
	})
	return free, err
}

// moveAside renames a table, an index or a sequence, to a name that is free in the further schemas too.
func (w *writer) moveAside(ctx context.Context, name lcr.Name, further ...string) error {
	free, err := w.freeName(ctx, name.Table, append(further, name.Schema)...)
	if err != nil {
		return err
	}
	zerolog.Ctx(ctx).Info().Stringer("from", name).Str("to", free).Msg("moved aside, since its name is needed")
	if err := w.exec(ctx, "UPDATE millrace.tables SET table_name = $3 WHERE (relation, route) = ($2::text::regclass, $1)",
		w.route(), session.Table(name), free); err != nil {
		return err
	}
	return w.exec(ctx, renameStatement(name, free))
}

func renameStatement(name lcr.Name, to string) string {
	return "ALTER TABLE " + session.Table(name) + " RENAME TO " + session.Identifier(to)
}

// whereabouts returns a table's present name, and those of the indexes and sequences that move with it.
func (w *writer) whereabouts(ctx context.Context, table ddl.OID) (name lcr.Name, belongings []string, err error) {
	err = w.conn.QueryRow(ctx, belongingsQuery, table).Scan(&name.Schema, &name.Table, &belongings)
	return name, belongings, err
}

// move gives a table that name, wherever it is now. With anyName it takes another if that one is not to be had.
func (e *estate) move(ctx context.Context, table ddl.OID, to lcr.Name, anyName bool) (lcr.Name, error) {
	e.changing[table] = true
	at, _, err := e.whereabouts(ctx, table)
	if err != nil || at == to {
		return to, err
	}
	if anyName {
		taken, err := e.holders(ctx, ddl.Claim{Name: to})
		if err == nil && len(taken) > 0 {
			to.Table, err = e.freeName(ctx, to.Table, to.Schema)
		}
		if err != nil {
			return to, err
		}
	} else if err := e.MakeWay(ctx, []ddl.Claim{{Name: to}}); err != nil {
		return to, err
	}
	if at.Schema != to.Schema {
		if at, err = e.changeSchema(ctx, table, to, anyName); err != nil {
			return to, err
		}
	}
	if at != to {
		err = e.exec(ctx, renameStatement(at, to.Table))
	}
	return to, err
}

// changeSchema leaves the table, and any of its belongings whose name is taken, under a name that a later step puts right.
func (e *estate) changeSchema(ctx context.Context, table ddl.OID, to lcr.Name, modestly bool) (lcr.Name, error) {
	at, belongings, err := e.whereabouts(ctx, table)
	if err != nil {
		return at, err
	}
	var exists bool
	if err := e.conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", to.Schema).Scan(&exists); err != nil {
		return at, err
	}
	if !exists {
		if err := e.exec(ctx, "CREATE SCHEMA "+session.Identifier(to.Schema)); err != nil {
			return at, fmt.Errorf("create the schema of %s: %w", to, err)
		}
	}
	var claims []ddl.Claim
	for _, name := range belongings {
		claims = append(claims, ddl.Claim{Name: lcr.Name{Schema: to.Schema, Table: name}})
	}
	inTheWay := e.clear
	if modestly {
		inTheWay = e.holders
	}
	blocked, err := inTheWay(ctx, claims...)
	for i := 0; i < len(blocked) && err == nil; i++ {
		err = e.moveAside(ctx, lcr.Name{Schema: at.Schema, Table: belongings[blocked[i].Claim]}, to.Schema)
	}
	if err == nil && at.Table != to.Table {
		// Either name may be taken in the other schema.
		from := at
		if at.Table, err = e.freeName(ctx, at.Table, at.Schema, to.Schema); err == nil {
			err = e.exec(ctx, renameStatement(from, at.Table))
		}
	}
	if err == nil {
		err = e.exec(ctx, "ALTER TABLE "+session.Table(at)+" SET SCHEMA "+session.Identifier(to.Schema))
	}
	return lcr.Name{Schema: to.Schema, Table: at.Table}, err
}

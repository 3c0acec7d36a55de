package ddl

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

// Link joins the fresh tables to the rest of all: it attaches partitions, with
// their indexes, and adds inheritance and the foreign keys that have both ends
// in all. It runs in the caller's open transaction, once the fresh tables are
// finished and consistent with the others, and adds only what is missing.
// The warnings say what was left out or weakened.
func Link(ctx context.Context, conn *pgx.Conn, all []lcr.Table, fresh []lcr.TableID) (warnings []string, err error) {
	l := linker{conn: conn, plan: planLinks(all, fresh), warnings: omittedDomainChecks(all, fresh)}
	for _, step := range []func(context.Context) error{l.findExisting, l.attachPartitions, l.inherit, l.addForeignKeys} {
		if err := step(ctx); err != nil {
			return nil, fmt.Errorf("link the loaded tables: %w", err)
		}
	}
	return l.warnings, nil
}

type linker struct {
	conn     *pgx.Conn
	plan     linkPlan
	valid    map[link]bool // has an entry for each link on the target
	warnings []string
}

func (l *linker) warnf(format string, args ...any) {
	l.warnings = append(l.warnings, fmt.Sprintf(format, args...))
}

func (l *linker) findExisting(ctx context.Context) error {
	var (
		k     link
		valid bool
	)
	l.valid = map[link]bool{}
	tables := l.plan.tables()
	if len(tables) == 0 {
		return nil
	}
	fields := []any{&k.table.Schema, &k.table.Table, &k.parent.Schema, &k.parent.Table, &k.foreignKey, &valid}
	return eachRow(ctx, l.conn, linksQuery, []any{tables}, fields, func() { l.valid[k] = valid })
}

// attachPartitions relies on the server to pair each index of a parent with the partition's like one.
func (l *linker) attachPartitions(ctx context.Context) error {
	for _, a := range l.plan.attachments {
		if l.valid[a.link] {
			continue
		}
		attach := alter(a.parent, words("ATTACH PARTITION", session.Table(a.table), a.bound))
		refusal, err := attempt(ctx, l.conn, attach)
		if err == nil && session.State(refusal) == pgerrcode.ForeignKeyViolation {
			// The rows that it refers to may be in a partition that is not attached yet.
			refusal, err = attempt(ctx, l.conn, append(l.liftForeignKeys(a.above), attach)...)
		}
		if err != nil {
			return err
		}
		if refusal != nil {
			return retry.Stopf("cannot attach %s to %s on the target: %w; make %[2]s and its other partitions "+
				"match the source's, or leave %[1]s out of the route", a.table, a.parent, refusal)
		}
	}
	return nil
}

// liftForeignKeys returns statements that drop the tables' foreign keys, and
// leaves them for addForeignKeys to put back.
func (l *linker) liftForeignKeys(tables []lcr.Name) []string {
	var statements []string
	for _, key := range l.plan.foreignKeys {
		if _, exists := l.valid[key.link]; exists && slices.Contains(tables, key.table) {
			statements = append(statements, alter(key.table, "DROP CONSTRAINT "+session.Identifier(key.Name)))
			delete(l.valid, key.link)
		}
	}
	return statements
}

func (l *linker) inherit(ctx context.Context) error {
	for _, k := range l.plan.inheritances {
		if l.valid[k] {
			continue
		}
		refusal, err := attempt(ctx, l.conn, alter(k.table, "INHERIT "+session.Table(k.parent)))
		if err != nil {
			return err
		}
		if refusal != nil {
			l.warnf("%s does not inherit from %s on the target: %v", k.table, k.parent, refusal)
		}
	}
	return nil
}

func (l *linker) addForeignKeys(ctx context.Context) error {
	for _, key := range l.plan.foreignKeys {
		if err := l.addForeignKey(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// addForeignKey makes a foreign key as strong as the source's, or else as strong as the target allows.
func (l *linker) addForeignKey(ctx context.Context, key foreignKey) error {
	valid, exists := l.valid[key.link]
	if valid || exists && key.NotValid {
		return nil
	}
	action := addConstraint(key.Constraint)
	if exists {
		action = "VALIDATE CONSTRAINT " + session.Identifier(key.Name)
	}
	refusal, err := attempt(ctx, l.conn, alter(key.table, action))
	if refusal == nil || err != nil {
		return err
	}
	if !exists && !key.NotValid {
		key.NotValid = true
		again, err := attempt(ctx, l.conn, alter(key.table, addConstraint(key.Constraint)))
		if err != nil {
			return err
		}
		exists = again == nil
	}
	outcome := "left out"
	if exists {
		outcome = "NOT VALID"
	}
	l.warnf("the foreign key %s of %s is %s on the target: %v", session.Identifier(key.Name), key.table, outcome, refusal)
	return nil
}

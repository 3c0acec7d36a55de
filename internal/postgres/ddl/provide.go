package ddl

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// ProvideNeeds creates what a definition uses and the target lacks, enum labels
// included. A new label cannot be used until the open transaction has committed.
// It leaves out the sequences that the table owns, which it may have under other names.
func ProvideNeeds(ctx context.Context, conn *pgx.Conn, table *lcr.Table) error {
	b := builder{conn: conn}
	if err := b.findExisting(ctx, table); err != nil {
		return fmt.Errorf("look for what %s needs: %w", table.Name, err)
	}
	for _, t := range lineage(table) {
		for _, c := range serialColumns(t) {
			b.existing[keyOf(lcr.Object{Kind: lcr.ObjectSequence, Schema: c.Sequence.Schema, Name: c.Sequence.Table})] = true
		}
	}
	for _, t := range slices.Backward(lineage(table)) {
		// Labels come first, since a new domain or function may use one.
		for _, object := range t.Needs {
			if object.Kind != lcr.ObjectEnum || !b.existing[keyOf(object)] {
				continue
			}
			if err := b.extendEnum(ctx, object); err != nil {
				return fmt.Errorf("add labels to the %s on the target, which %s needs: %w", label(object), table.Name, err)
			}
		}
		if err := b.provide(ctx, t, false); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) extendEnum(ctx context.Context, enum lcr.Object) error {
	const labels = `SELECT ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid), typtype = 'e'
		FROM pg_type t WHERE t.oid = $1::text::regtype`
	var (
		present []string
		isEnum  bool
	)
	if err := b.conn.QueryRow(ctx, labels, session.Identifier(enum.Schema, enum.Name)).Scan(&present, &isEnum); err != nil || !isEnum {
		return err
	}
	return run(ctx, b.conn, addLabels(enum, present)...)
}

// addLabels puts each missing label where the source has it.
func addLabels(enum lcr.Object, present []string) []string {
	var statements []string
	place := ""
	if i := slices.IndexFunc(enum.Labels, func(l string) bool { return slices.Contains(present, l) }); i >= 0 {
		place = "BEFORE " + session.Literal(enum.Labels[i])
	}
	for _, l := range enum.Labels {
		if !slices.Contains(present, l) {
			statements = append(statements, words("ALTER TYPE", session.Identifier(enum.Schema, enum.Name), "ADD VALUE", session.Literal(l), place))
		}
		place = "AFTER " + session.Literal(l)
	}
	return statements
}

package ddl

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/retry"
)

var standingQuery = query("standing")

// present is a table as a target has it. Its ids and its columns' numbers are the target's.
type present struct {
	lcr.Table
	standing
}

// standing is what a definition does not say of a table.
type standing struct {
	Inherited []string          `json:"inherited"` // the keys of the parts that come from a parent
	Bases     map[string]string `json:"bases"`     // the type under the domain of each column that has one
	HasKin    bool              `json:"has_kin"`   // it has a parent or a child by inheritance
}

func (p *present) parent() OID {
	if len(p.Ancestors) == 0 {
		return 0
	}
	return p.Ancestors[0].ID
}

func readPresent(ctx context.Context, conn *pgx.Conn, ids []OID) (map[OID]*present, error) {
	tables, err := Survey(ctx, conn, ids)
	if err != nil {
		return nil, err
	}
	found := make(map[OID]*present, len(tables))
	for _, table := range tables {
		found[table.ID] = &present{Table: table}
	}
	var id OID
	var s standing
	return found, eachRow(ctx, conn, standingQuery, []any{ids}, []any{&id, &s}, func() {
		if table := found[id]; table != nil {
			table.standing = s
		}
		s = standing{}
	})
}

func errGone(table lcr.Name) error {
	return retry.Stopf("someone has dropped the target's table %s: start again to have it loaded", table)
}

package target

import (
	"encoding/json"

	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
)

// namedRow is a row's values by column, as handlers and the error queue get them. It leaves out what is Unchanged.
type namedRow map[string]*string

// namedRows returns a change's old row and the given new one, each nil if its operation has none.
func namedRows(change *fold.Change, newRow lcr.Row) (before, after namedRow) {
	if change.Op == lcr.Update || change.Op == lcr.Delete {
		before = nameValues(change.Table, change.Old)
	}
	if change.Op == lcr.Update || change.Op == lcr.Insert {
		after = nameValues(change.Table, newRow)
	}
	return before, after
}

func nameValues(table *fold.Table, row lcr.Row) namedRow {
	named := namedRow{}
	for i, value := range row.Values(nil) {
		switch value.Kind() {
		case lcr.Text:
			named[table.Written[i].Name] = new(string(value.Text()))
		case lcr.Null:
			named[table.Written[i].Name] = nil
		}
	}
	return named
}

// row undoes nameValues.
func (r namedRow) row(table *fold.Table) (row lcr.Row) {
	if r == nil {
		return nil
	}
	for _, column := range table.Written {
		switch value, sent := r[column.Name]; {
		case !sent:
			row = row.AppendKind(lcr.Unchanged)
		case value == nil:
			row = row.AppendKind(lcr.Null)
		default:
			row = row.AppendText([]byte(*value))
		}
	}
	return row
}

// json is nil, for SQL's NULL, if there is no row.
func (r namedRow) json() []byte {
	if r == nil {
		return nil
	}
	encoded, _ := json.Marshal(r) // Strings always encode.
	return encoded
}

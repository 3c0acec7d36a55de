package apply

import (
	"fmt"
	"strings"

	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// fault is a source transaction that cannot be applied. Everything below it can.
type fault interface {
	error
	commit() offsets.LSN
}

type schemaChange struct {
	table lcr.TableID
	name  lcr.Name
	at    offsets.LSN
	what  string
}

func (e *schemaChange) commit() offsets.LSN { return e.at }

// Error does not offer a rename, which would leave the names of the table's indexes taken.
func (e *schemaChange) Error() string {
	return fmt.Sprintf("table %s changed at the source (%s; seen at %s), and schema changes are not replicated: "+
		"drop the table on the target, or move it to another schema to keep it, and start again, and it is copied afresh", e.name, e.what, e.at)
}

// misfit is the one change that the target refuses.
type misfit struct {
	change fold.Change
	cause  error
}

func (e *misfit) commit() offsets.LSN { return e.change.Commit }

func (e *misfit) Error() string {
	return fmt.Sprintf("the %s of %s%s, committed at %s, does not fit the target: %v; nothing is lost: "+
		"mend the target and start again, or drop the table there to have it copied afresh",
		e.change.Op, e.change.Table.Name, describeRow(&e.change), e.change.Commit, e.cause)
}

// describeRow names a change's row by its key or, without one, by all its values.
func describeRow(change *fold.Change) string {
	const longestValue = 80
	row := change.Old
	if change.Op == lcr.Insert {
		row = change.New
	}
	values := row.Values(nil)
	if len(values) == 0 {
		return ""
	}
	var names, texts []string
	for i, column := range change.Table.Written {
		if !change.Table.Identifies(i) {
			continue
		}
		text := "NULL"
		if values[i].Kind() == lcr.Text {
			full := values[i].Text()
			if text = fmt.Sprintf("%.*s", longestValue, full); len(text) < len(full) {
				text += "…"
			}
		}
		names, texts = append(names, column.Name), append(texts, text)
	}
	return fmt.Sprintf(" (%s)=(%s)", strings.Join(names, ", "), strings.Join(texts, ", "))
}

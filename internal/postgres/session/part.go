package session

import (
	"fmt"

	"github.com/millrace-db/millrace/internal/lcr"
)

// partBytes has a part of a table hold its lock for a fraction of a second.
const partBytes = 32 << 20

// PagesPerPart divides a table whose bytes include the values stored out of line.
func PagesPerPart(pages, bytes int64) int64 { return max(partBytes/max(bytes/max(pages, 1), 1), 1) }

// InPages is the condition that a row lies in a range of pages. The last range takes whatever lies beyond it too.
func InPages(from, to int64, last bool) string {
	if last {
		return fmt.Sprintf("ctid >= '(%d,0)'", from)
	}
	return fmt.Sprintf("ctid >= '(%d,0)' AND ctid < '(%d,0)'", from, to)
}

// LockAsSeen locks a table in a transaction with an imported snapshot. One that was rewritten since would read
// as empty, so the last statement finds a row only if the table has the file that the snapshot's catalog names.
func LockAsSeen(name lcr.Name, id lcr.TableID, mode string) string {
	return fmt.Sprintf(`LOCK ONLY %s IN %s MODE;
		SELECT FROM pg_catalog.pg_class WHERE oid = %d AND oid = %s::regclass AND relfilenode = pg_catalog.pg_relation_filenode(oid)`,
		Table(name), mode, id, Literal(Table(name)))
}

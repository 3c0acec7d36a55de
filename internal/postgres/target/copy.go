package target

import (
	"io"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

func copyStatement(table *lcr.Table) string {
	return "COPY " + session.Table(table.Name) + columnList(session.Columns(table.Written())) + " FROM STDIN"
}

// appendCopyLine adds a row in the text format of COPY.
func appendCopyLine(line []byte, row lcr.Row) []byte {
	for len(row) > 0 {
		var value lcr.Value
		if value, row = row.Next(); value.Kind() == lcr.Text {
			line = lcr.AppendCopy(line, value.Text())
		} else {
			line = append(line, lcr.CopyNull...)
		}
		if len(row) > 0 {
			line = append(line, '\t')
		}
	}
	return append(line, '\n')
}

// copyLines encodes rows as the server takes them in, so both work at once.
type copyLines struct {
	rows           []lcr.Row
	buffer, unread []byte
}

func (c *copyLines) Read(into []byte) (int, error) {
	if len(c.unread) == 0 {
		for c.buffer = c.buffer[:0]; len(c.rows) > 0 && len(c.buffer) < len(into)*7/8; c.rows = c.rows[1:] {
			c.buffer = appendCopyLine(c.buffer, c.rows[0])
		}
		if c.unread = c.buffer; len(c.unread) == 0 {
			return 0, io.EOF
		}
	}
	n := copy(into, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

package lcr

import (
	"slices"

	"github.com/linkedin/goavro/v2"

	"github.com/millrace-db/millrace/internal/offsets"
)

// These give records in goavro's form, field by field from the schemas.

type object = map[string]any

func nativeLSN(l offsets.LSN) object { return object{"high": int64(l.High), "low": int64(l.Low)} }

func nativePosition(p offsets.Position) object {
	return object{"commit": nativeLSN(p.Commit), "place": int64(p.Place)}
}

func nativeCommit(c offsets.Commit) object {
	return object{"lsn": nativeLSN(c.LSN), "xid": int64(c.XID), "time": c.Time}
}

func nativeRow(row Row) (values []any) {
	for _, value := range row.Values(nil) {
		switch value.Kind() {
		case Null:
			values = append(values, nil)
		case Text:
			values = append(values, goavro.Union("bytes", value.Text()))
		case Unchanged:
			values = append(values, goavro.Union("millrace.v1.Unchanged", object{}))
		}
	}
	return values
}

func nativeBatch(b *Batch) object {
	symbols := map[Op]string{Insert: "INSERT", Update: "UPDATE", Delete: "DELETE", Truncate: "TRUNCATE", Relist: "LISTING", Mark: "MARK"}
	var used []*Layout
	var layouts, transactions []any
	for _, t := range b.Transactions {
		var changes []any
		for _, c := range t.Changes {
			if c.Layout != nil && !slices.Contains(used, c.Layout) {
				encoded, _ := Encode(c.Layout) // A failure shows as a difference.
				used, layouts = append(used, c.Layout), append(layouts, encoded)
			}
			changes = append(changes, object{
				"place": int64(c.Place), "op": symbols[c.Op], "layout": slices.Index(used, c.Layout), "old": nativeRow(c.Old), "new": nativeRow(c.New),
			})
		}
		transactions = append(transactions, object{"commit": nativeCommit(t.Commit), "origin": t.Origin, "changes": changes, "end": nativeLSN(t.End)})
	}
	return object{
		"source": b.Source, "from": nativePosition(b.From), "to": nativePosition(b.To), "previous": nativeCommit(b.Previous),
		"confirmed": nativeLSN(b.Confirmed), "backlog": b.Backlog, "layouts": layouts, "transactions": transactions,
	}
}

func native(record any) (format, object) {
	switch r := record.(type) {
	case *Chunk:
		return chunkFormat(), object{"load": r.Load, "table": int64(r.Table), "index": r.Index, "rows": r.Rows, "data": r.Data}
	case *Fragment:
		return fragmentFormat(), object{"writer": r.Writer, "number": r.Number, "index": r.Index, "count": r.Count, "data": r.Data}
	}
	return batchFormat(), nativeBatch(record.(*Batch))
}

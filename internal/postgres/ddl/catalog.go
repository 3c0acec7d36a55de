package ddl

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
)

// A reading is a file of queries/ whose rows are a catalog, an id and some JSON. The addresses that it is
// about are $1 and $2, and the relation "wanted". One with /*in $2*/ or /*wanted pg_depend*/ in it covers
// the whole database when it runs from here, and only those addresses in millrace.facts.
type reading string

const withWanted = "WITH wanted(class, id) AS (SELECT * FROM unnest($1::oid[], $2::oid[]))\n"

var (
	anyAddress    = strings.NewReplacer("/*in $2*/", "IS NOT NULL", "/*wanted pg_depend*/", "pg_depend")
	wantedAddress = strings.NewReplacer("/*in $2*/", "= ANY ($2)", "/*wanted pg_depend*/",
		"(SELECT d.* FROM wanted, LATERAL (SELECT * FROM pg_depend WHERE (classid, objid) = (class, id) OFFSET 0) d)")
)

// entry is a row of a reading.
type entry[T any] struct {
	at   address
	item T
}

// catalog gives the rows of readings. It may give more than those about the addresses.
type catalog func(name reading, about []address) ([]entry[json.RawMessage], error)

// liveCatalog asks a server.
func liveCatalog(ctx context.Context, conn *pgx.Conn) catalog {
	return func(name reading, about []address) (entries []entry[json.RawMessage], err error) {
		catalogs, ids := make([]uint32, len(about)), make([]uint32, len(about))
		for i, at := range about {
			catalogs[i], ids[i] = at.catalog, at.id
		}
		sql := withWanted + "SELECT class::oid, id, item::text FROM (" + anyAddress.Replace(query(string(name))) + ") r(class, id, item)"
		var (
			at   address
			item []byte
		)
		err = eachRow(ctx, conn, sql, []any{catalogs, ids}, []any{&at.catalog, &at.id, &item}, func() {
			entries = append(entries, entry[json.RawMessage]{at, item})
		})
		return entries, err
	}
}

// read decodes the rows of a reading.
func read[T any](c catalog, name reading, about []address) ([]entry[T], error) {
	raw, err := c(name, about)
	if err != nil {
		return nil, err
	}
	entries := make([]entry[T], len(raw))
	for i, e := range raw {
		entries[i].at = e.at
		if err := json.Unmarshal(e.item, &entries[i].item); err != nil {
			return nil, fmt.Errorf("decode the catalog's %s: %w", name, err)
		}
	}
	return entries, nil
}

// byTable groups a reading about tables.
func byTable[T any](c catalog, name reading, ids []lcr.TableID) (map[lcr.TableID][]T, error) {
	about := make([]address, len(ids))
	for i, id := range ids {
		about[i] = tableAddress(id)
	}
	entries, err := read[T](c, name, about)
	found := map[lcr.TableID][]T{}
	for _, e := range entries {
		found[lcr.TableID(e.at.id)] = append(found[lcr.TableID(e.at.id)], e.item)
	}
	return found, err
}

func tableAddress(id lcr.TableID) address { return address{relationCatalog, uint32(id)} }

// reference is an address in a reading's JSON.
type reference struct {
	Catalog uint32 `json:"catalog"`
	ID      uint32 `json:"id"`
}

func (r reference) address() address { return address{r.Catalog, r.ID} }

package lcr

import "github.com/millrace-db/millrace/internal/offsets"

// Inventory lists the tables that a source sends as of LSN. Later changes to the list are in the trail.
type Inventory struct {
	Source   string           `json:"source"`
	LSN      offsets.LSN      `json:"lsn"`
	Trail    offsets.Bookmark `json:"trail"`  // the trail from here on holds everything from LSN on
	Time     int64            `json:"time"`   // when Trail was read, in microseconds since 1970
	Branch   int64            `json:"branch"` // of the source's history: PostgreSQL's timeline
	Listings []Listing        `json:"listings,omitempty"`
}

// Begin opens a load: Tables exactly as they were at LSN. It ends any earlier load that is still open.
type Begin struct {
	Load   string           `json:"load"`
	Source string           `json:"source"`
	LSN    offsets.LSN      `json:"lsn"`
	Trail  offsets.Bookmark `json:"trail"`            // the trail from here on holds everything from LSN on
	Branch int64            `json:"branch"`           // as an Inventory's
	Chunks []int64          `json:"chunks,omitempty"` // where its chunks start in each of their partitions
	Time   int64            `json:"time"`             // when Trail and Chunks were read, in microseconds since 1970
	Tables []Table          `json:"tables,omitempty"`
	// Contents says, for each of Tables, what its chunks hold.
	Contents  []Content `json:"contents,omitempty"`
	Furniture Furniture `json:"furniture"`
}

// Content is what a load holds of one table.
type Content struct {
	Bare   bool    `json:"bare"`             // only its definition: it has no chunks and no End
	Fields []Field `json:"fields,omitempty"` // the values in each row
	Rows   int64   `json:"rows"`             // the source's estimate
}

// End closes one table of a load, after Kafka has all its chunks.
type End struct {
	Load  string      `json:"load"`
	Table TableID     `json:"table"`
	LSN   offsets.LSN `json:"lsn"`
	Tally
}

// Done closes a load. A table that has no End by now was given up.
type Done struct {
	Load string `json:"load"`
}

// Request asks for loads or an inventory. Its sender repeats it until it is served.
type Request struct {
	Inventory bool        `json:"inventory"`
	Floor     offsets.LSN `json:"floor"` // of the inventory
	Tables    []Need      `json:"tables,omitempty"`
}

// Need asks for a load of Table at or above Floor.
type Need struct {
	Table TableID     `json:"table"`
	Floor offsets.LSN `json:"floor"`
	Bare  bool        `json:"bare"` // its definition is enough
}

package lcr

// Revision is what one command did to a source's schema.
type Revision struct {
	// Tables are those that it created or changed, among the ones that the source sends.
	Tables []RevisedTable `json:"tables,omitempty"`
	// Parents are the partitioned tables that it created or changed, with or without partitions.
	Parents []RevisedTable `json:"parents,omitempty"`
	// Dropped are tables of either sort.
	Dropped []TableID `json:"dropped,omitempty"`
	// Pieces are the objects that it created or changed, the tables above included, and all that those use.
	Pieces        []Piece `json:"pieces,omitempty"`
	DroppedPieces []int64 `json:"dropped_pieces,omitempty"` // each a Piece.ID
}

// RevisedTable is a table as a command left it.
type RevisedTable struct {
	// Listing has no Since, and its Past has at least the present names.
	Listing    Listing `json:"listing"`
	Definition Table   `json:"definition"`
	Rows       Rows    `json:"rows"`
	// Backfills are what the rows that are older than a column hold in it, where that is not null.
	Backfills []Backfill `json:"backfills,omitempty"`
	Query     Query      `json:"query"`
}

// Rows says what a command did to a table's rows.
type Rows string

// What can become of rows.
const (
	// RowsKept are as they were, but for Backfills.
	RowsKept Rows = "kept"
	// RowsNone is a new and empty table, all of whose changes follow.
	RowsNone Rows = "none"
	// RowsUnlogged were made or altered without a trace in the log.
	RowsUnlogged Rows = "unlogged"
)

// Backfill is one value for a whole column.
type Backfill struct {
	Column int32  `json:"column"` // Column.Number
	Value  string `json:"value"`  // in the column's canonical text
	// Veil is as a Field's. Only rules.Plan.Follows can tell what a Value with one is good for.
	Veil string `json:"veil"`
}

// Query is the one plain statement that created and filled a table. Its Text is empty if there is none.
type Query struct {
	Text     string    `json:"text"`
	Settings []Setting `json:"settings,omitempty"` // those that its meaning depends on
	Rows     int64     `json:"rows"`
	Checksum string    `json:"checksum"`
}

// Setting is a parameter of the source's session.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// NewRevise returns the change that carries revision.
func NewRevise(revision Revision) (Change, error) {
	encoded, err := Encode(&revision)
	return Change{Op: Revise, New: Row(nil).AppendText(encoded)}, err
}

// Revision returns what a Revise carries.
func (c *Change) Revision() (revision Revision, err error) {
	err = c.notice(&revision)
	return revision, err
}

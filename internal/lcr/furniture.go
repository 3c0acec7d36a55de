package lcr

// Furniture is what a source has beside its tables' rows and definitions, as of a load's LSN.
type Furniture struct {
	Pieces    []Piece    `json:"pieces,omitempty"`
	Sequences []Sequence `json:"sequences,omitempty"`
	// Childless are the partitioned tables that no partition brings along.
	Childless []Table `json:"childless,omitempty"`
}

// ListingOf lists a table of which only the present definition is known.
func ListingOf(table *Table) Listing {
	past := PastOf(table)
	return Listing{ID: table.ID, Name: table.Name, Parents: past.Places[0].Parents, Past: past}
}

// The kinds of object that no table needs.
const (
	ObjectView             ObjectKind = "view"
	ObjectMaterializedView ObjectKind = "materialized view"
	ObjectForeignTable     ObjectKind = "foreign table"
	ObjectTrigger          ObjectKind = "trigger"
	ObjectTriggerState     ObjectKind = "trigger state" // of a partition, where it differs from its parent's
)

// Piece is one object of a source. A table is a Piece too, for its comments and for others to refer to.
type Piece struct {
	Key        string     `json:"key"` // the same on any server
	ID         int64      `json:"id"`  // the source's identifier
	Kind       ObjectKind `json:"kind"`
	Name       Name       `json:"name"`  // what patterns see; a schema and an extension have only a Schema
	Label      string     `json:"label"` // names it in messages
	Tablespace string     `json:"tablespace"`

	// These hold other pieces' keys.
	Host     string   `json:"host"`               // the table or view that it belongs to
	Uses     []string `json:"uses,omitempty"`     // what must exist before it
	Mentions []string `json:"mentions,omitempty"` // what its text suggests that it needs when it runs

	Create   []string  `json:"create,omitempty"`   // none for what Millrace cannot create
	Restrict []string  `json:"restrict,omitempty"` // keeps it from doing more on a target than on the source
	Fill     string    `json:"fill"`               // populates it, once all else exists
	Comments []Comment `json:"comments,omitempty"`
	Caveat   string    `json:"caveat"` // how the copy differs, and why

	// These let two versions of it be compared.
	Arguments string   `json:"arguments"`        // a routine's, as Object has them
	Labels    []Label  `json:"labels,omitempty"` // an enum's, in order
	Fields    []Member `json:"fields,omitempty"` // of a composite type, a view or a materialized view
	Checks    []Check  `json:"checks,omitempty"` // a domain's, as are the next two
	Default   string   `json:"default"`
	NotNull   bool     `json:"not_null"`
	Options   string   `json:"options"` // a sequence's type, step, limits and start, as ALTER SEQUENCE takes them
}

// Label is a value of an enum. Its ID survives a rename.
type Label struct {
	ID   int64  `json:"id"`
	Text string `json:"text"`
}

// Member is a field of a Piece. Its Number survives a rename.
type Member struct {
	Number int32  `json:"number"`
	Name   string `json:"name"`
	Type   string `json:"type"` // with its modifier and any COLLATE
}

// Check is a constraint of a domain.
type Check struct {
	Name       string `json:"name"`
	Definition string `json:"definition"` // all that follows its name, except NOT VALID
	NotValid   bool   `json:"not_valid"`
}

// Comment is a comment on a Piece or on a part of it.
type Comment struct {
	// On is what follows COMMENT ON. It is empty for a table and its columns, which a target may name otherwise.
	On     string `json:"on"`
	Column int32  `json:"column"` // Column.Number; 0 for the table
	Text   string `json:"text"`
}

// Listing is what a selection needs to know of the piece.
func (p *Piece) Listing() Listing { return Listing{Name: p.Name, Tablespace: p.Tablespace} }

func (p *Piece) String() string { return string(p.Kind) + " " + p.Label }

// Sequence is a sequence's value.
type Sequence struct {
	ID     int64   `json:"id"`
	Name   Name    `json:"name"`
	Table  TableID `json:"table"`  // with Column, what owns it; 0 if nothing does
	Column int32   `json:"column"` // Column.Number
	Last   int64   `json:"last"`
	Called bool    `json:"called"` // Last has been handed out
	// Revision is higher in a later value, whichever way the sequence has moved.
	Revision int64 `json:"revision"`
}

// NewAdvance returns the change that carries sequence.
func NewAdvance(sequence Sequence) (Change, error) {
	encoded, err := Encode(&sequence)
	return Change{Op: Advance, New: Row(nil).AppendText(encoded)}, err
}

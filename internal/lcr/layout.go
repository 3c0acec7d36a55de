package lcr

// Layout is the columns of a table's changes at one point of the log.
type Layout struct {
	ID     TableID `json:"id"`
	Name   Name    `json:"name"`
	Fields []Field `json:"fields,omitempty"`

	encoded []byte // kept from the first batch that carried it
}

// Field is one value of each row of a Layout.
type Field struct {
	Name     string `json:"name"`
	TypeID   int64  `json:"type_id"`
	Modifier int32  `json:"modifier"`
	InOld    bool   `json:"in_old"` // old rows carry this value
	// Veil is empty for the column's own value. Otherwise it says what stands in for
	// it: VeilWithheld, or VeilHash and a key's id. A column may have several hashes.
	Veil string `json:"veil"`
}

// What Field.Veil can be, or start with.
const (
	VeilWithheld = "withheld"
	VeilHash     = "hash:"
)

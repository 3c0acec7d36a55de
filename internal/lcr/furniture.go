package lcr

// Furniture is what a source has beside its tables.
type Furniture struct {
	Sequences []Sequence `json:"sequences,omitempty"`
}

// Sequence is a sequence's value.
type Sequence struct {
	Name Name `json:"name"`
}

package ddl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Facts is what millrace.facts has read. It leaves out what is temporary or does not exist.
type Facts struct {
	// Tables are the ordinary and the partitioned tables that were asked for, by name.
	Tables []lcr.Table
	// Pieces are the objects that were asked for, tables included, and all that those use, mention or belong to,
	// as a defined Outline has them. One that was not asked for lacks Create if a lock was in the way.
	Pieces []lcr.Piece
	// Asked holds the Piece.ID of each that was asked for.
	Asked []int64
}

// ParseFacts assembles a result of millrace.facts.
func ParseFacts(text []byte) (Facts, error) {
	facts, err := parseFacts(text)
	if err != nil {
		return Facts{}, fmt.Errorf("read the definitions that millrace.facts gave: %w", err)
	}
	return facts, nil
}

func parseFacts(text []byte) (facts Facts, err error) {
	c, err := recordedCatalog(text)
	if err != nil {
		return facts, err
	}
	g, err := readGraph(c)
	if err != nil {
		return facts, err
	}
	wanted, err := c("wanted", nil)
	if err != nil {
		return facts, err
	}
	var (
		asked []address
		ids   []lcr.TableID
	)
	for _, e := range wanted {
		if asked = append(asked, e.at); e.at.catalog == relationCatalog {
			ids = append(ids, lcr.TableID(e.at.id))
		}
	}
	if facts.Tables, err = describe(c, g, ids); err != nil {
		return facts, err
	}
	slices.SortFunc(facts.Tables, func(a, b lcr.Table) int {
		return cmp.Or(cmp.Compare(a.Name.Schema, b.Name.Schema), cmp.Compare(a.Name.Table, b.Name.Table))
	})
	o, err := readOutline(c, g)
	if err != nil {
		return facts, err
	}
	for _, p := range o.reach(asked, false) {
		facts.Asked = append(facts.Asked, p.ID)
	}
	for _, table := range facts.Tables {
		for _, ancestor := range table.Ancestors {
			asked = append(asked, tableAddress(ancestor.ID))
		}
	}
	pieces := o.reach(asked, true)
	if err := cmp.Or(o.readComments(c), o.define(c, pieces)); err != nil {
		return facts, err
	}
	for _, p := range pieces {
		facts.Pieces = append(facts.Pieces, *p)
	}
	return facts, nil
}

// recordedCatalog answers from a result of millrace.facts.
func recordedCatalog(text []byte) (catalog, error) {
	var readings map[reading][]json.RawMessage
	if err := json.Unmarshal(text, &readings); err != nil {
		return nil, err
	}
	return func(name reading, _ []address) ([]entry[json.RawMessage], error) {
		rows, found := readings[name]
		if !found {
			return nil, fmt.Errorf("it has no %q, so another version of Millrace made the function", name)
		}
		entries := make([]entry[json.RawMessage], len(rows))
		for i, row := range rows {
			e := &entries[i]
			if err := json.Unmarshal(row, &[]any{&e.at.catalog, &e.at.id, &e.item}); err != nil {
				return nil, err
			}
		}
		return entries, nil
	}, nil
}

// reach returns the pieces at the addresses, in the outline's order. If onward, it adds all that they refer to.
func (o *Outline) reach(from []address, onward bool) (pieces []*lcr.Piece) {
	// Operator classes of different methods share a key.
	byKey := map[string][]*lcr.Piece{}
	for i := range o.Pieces {
		byKey[o.Pieces[i].Key] = append(byKey[o.Pieces[i].Key], &o.Pieces[i])
	}
	reached := map[*lcr.Piece]bool{}
	var visit func(*lcr.Piece)
	visit = func(p *lcr.Piece) {
		if p == nil || reached[p] {
			return
		}
		if reached[p] = true; onward {
			for _, key := range slices.Concat(p.Uses, p.Mentions, []string{p.Host}) {
				for _, next := range byKey[key] {
					visit(next)
				}
			}
		}
	}
	for _, at := range from {
		visit(o.piece(at))
	}
	for i := range o.Pieces {
		if reached[&o.Pieces[i]] {
			pieces = append(pieces, &o.Pieces[i])
		}
	}
	return pieces
}

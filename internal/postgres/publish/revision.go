package publish

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/postgres/ctas"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

// command is what an event trigger records of a command, beside the definitions.
type command struct {
	Tables        []commandTable `json:"tables"`
	Dropped       []lcr.TableID  `json:"dropped"`
	DroppedPieces []int64        `json:"dropped_pieces"`
	Unselected    []int64        `json:"unselected"` // tables that the definitions refer to
}

type commandTable struct {
	ID         lcr.TableID    `json:"id"`
	Tablespace string         `json:"tablespace"`
	Rows       lcr.Rows       `json:"rows"`
	Past       lcr.Past       `json:"past"`
	Backfills  []lcr.Backfill `json:"backfills"`
	Query      commandQuery   `json:"query"`
}

type commandQuery struct {
	Text     string `json:"text"`
	Rows     int64  `json:"rows"`
	Checksum string `json:"checksum"`
	// Session is whatever the application's session had in a setting, so it may be malformed.
	Session json.RawMessage `json:"settings"`
}

func revisionFromRow(row map[string]string) (lcr.Revision, error) {
	var c command
	var facts ddl.Facts
	at, err := offsets.ParseLSN(row["at"])
	if text, found := row["facts"]; found && err == nil {
		facts, err = ddl.ParseFacts([]byte(text))
	}
	if err := errors.Join(err, json.Unmarshal([]byte(row["content"]), &c)); err != nil {
		return lcr.Revision{}, retry.Stopf("the row of millrace.revisions at %s cannot be read, so the stream cannot be followed past it: "+
			"drop the pipeline's slot and run `millrace prepare`, after which the targets load again: %w", row["at"], err)
	}
	return c.revision(facts, at), nil
}

func (c command) revision(facts ddl.Facts, at offsets.LSN) lcr.Revision {
	revision := lcr.Revision{Dropped: c.Dropped, DroppedPieces: c.DroppedPieces}
	announced := map[lcr.TableID]commandTable{}
	for _, t := range c.Tables {
		announced[t.ID] = t
	}
	wanted := setOf(facts.Asked)
	for _, definition := range facts.Tables {
		for _, ancestor := range definition.Ancestors {
			wanted[int64(ancestor.ID)] = true
		}
		t, found := announced[definition.ID]
		if !found {
			continue // Only a comment on it has changed.
		}
		present := lcr.PastOf(&definition)
		revised := lcr.RevisedTable{Definition: definition, Rows: t.Rows, Backfills: t.Backfills, Query: t.Query.ifPlain(), Listing: lcr.Listing{
			ID: t.ID, Name: definition.Name, Parents: present.Places[0].Parents, Tablespace: t.Tablespace, Revised: at, Past: t.Past.With(present),
		}}
		if definition.PartitionKey != "" {
			revision.Parents = append(revision.Parents, revised)
		} else {
			revision.Tables = append(revision.Tables, revised)
		}
	}
	revision.Pieces = neededPieces(facts.Pieces, wanted, setOf(c.Unselected))
	return revision
}

func setOf(ids []int64) map[int64]bool {
	set := make(map[int64]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

// neededPieces keeps the wanted pieces and what they refer to. Of an unselected table, that is only its name.
func neededPieces(pieces []lcr.Piece, wanted, unselected map[int64]bool) []lcr.Piece {
	referred := map[string][]string{}
	var pending []string
	for i := range pieces {
		p := &pieces[i]
		if wanted[p.ID] {
			pending = append(pending, p.Key)
		} else if unselected[p.ID] {
			*p = lcr.Piece{Key: p.Key, ID: p.ID, Kind: p.Kind, Name: p.Name, Label: p.Label}
		}
		referred[p.Key] = slices.Concat(referred[p.Key], p.Uses, p.Mentions, []string{p.Host})
	}
	needed := map[string]bool{}
	for ; len(pending) > 0; pending = pending[1:] {
		if key := pending[0]; !needed[key] {
			needed[key], pending = true, append(pending, referred[key]...)
		}
	}
	return slices.DeleteFunc(pieces, func(p lcr.Piece) bool { return !needed[p.Key] })
}

// ifPlain gives up any other text, which may hold anything, even a password.
func (q commandQuery) ifPlain() lcr.Query {
	var caller struct {
		Schemas []string          `json:"schemas"`
		Values  map[string]string `json:"values"`
	}
	if json.Unmarshal(q.Session, &caller) != nil || caller.Values == nil || !ctas.Plain(q.Text) {
		return lcr.Query{}
	}
	for i, schema := range caller.Schemas {
		caller.Schemas[i] = session.Identifier(schema)
	}
	caller.Values["search_path"] = strings.Join(caller.Schemas, ", ")
	query := lcr.Query{Text: q.Text, Rows: q.Rows, Checksum: q.Checksum}
	for _, name := range ctas.Settings {
		query.Settings = append(query.Settings, lcr.Setting{Name: name, Value: caller.Values[name]})
	}
	return query
}

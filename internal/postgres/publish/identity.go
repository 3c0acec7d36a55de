package publish

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/millrace-db/millrace/internal/postgres/session"
)

// identity is a table's REPLICA IDENTITY.
type identity struct {
	Kind  string `json:"kind"` // as in pg_class.relreplident
	Index string `json:"index,omitempty"`
}

var (
	byPrimaryKey = identity{Kind: "d"}
	byFullRow    = identity{Kind: "f"}
	byNothing    = identity{Kind: "n"}
)

const kindIndex = "i"

func (i identity) sql() string {
	switch i {
	case byPrimaryKey:
		return "DEFAULT"
	case byFullRow:
		return "FULL"
	case byNothing:
		return "NOTHING"
	}
	return "USING INDEX " + session.Identifier(i.Index)
}

// override remembers an identity that Millrace replaced. All pipelines share it.
type override struct {
	Former  identity `json:"former"`
	Imposed identity `json:"imposed"`
	At      position `json:"at"`
}

// netOverride joins the rows that the event triggers append, since they may change none.
func netOverride(overrides []override) (net *override) {
	for _, next := range overrides {
		if net != nil && next.Former == net.Imposed {
			next.Former = net.Former
		}
		net = &next
	}
	return net
}

// overridden is false again once the user has set another identity.
func (t table) overridden() bool { return t.Override != nil && t.Override.Imposed == t.Identity }

// ownIdentity is the identity that the table would have without Millrace.
func (t table) ownIdentity() identity {
	if !t.overridden() {
		return t.Identity
	}
	former := t.Override.Former
	if _, found := t.keyOf(former); former.Kind == kindIndex && !found {
		return byPrimaryKey
	}
	return former
}

func (t table) keyOf(i identity) (key, bool) {
	at := slices.IndexFunc(t.Keys, func(k key) bool {
		return i == byPrimaryKey && k.Primary || i.Kind == kindIndex && k.Name == i.Index
	})
	if at < 0 {
		return key{}, false
	}
	return t.Keys[at], true
}

// usable reports whether UPDATE and DELETE work under i and their rows can be found on a target.
func (t table) usable(i identity) bool {
	if i == byFullRow {
		return t.fullHazard() == ""
	}
	k, found := t.keyOf(i)
	return found && !k.Generated
}

// fullHazard says why FULL would make UPDATE and DELETE fail on the published table, or is empty.
func (t table) fullHazard() string {
	if t.VirtualColumn {
		return "it has a virtual generated column"
	}
	for _, other := range t.Others {
		if other.ColumnList {
			return fmt.Sprintf("publication %s has a column list on it", other.Name)
		}
		if other.OmitsGenerated && t.StoredColumn {
			return fmt.Sprintf("publication %s does not set publish_generated_columns", other.Name)
		}
	}
	return ""
}

// othersNeedFull reports whether leaving FULL would harm another pipeline or publication.
func (t table) othersNeedFull() bool {
	// A row filter may use only columns of the identity.
	filtered := slices.ContainsFunc(t.Others, func(other publication) bool { return other.RowFilter })
	return t.Identity == byFullRow && t.usable(byFullRow) && (t.OthersWantFull || filtered)
}

// publishedIdentity chooses the identity under which to publish the table, if any will do.
func (t table) publishedIdentity(wantsFull bool) (identity, bool) {
	choices := []identity{t.ownIdentity(), byFullRow, byPrimaryKey}
	if wantsFull || t.othersNeedFull() {
		choices = slices.Insert(choices, 0, byFullRow)
	}
	at := slices.IndexFunc(choices, t.usable)
	if at < 0 {
		return identity{}, false
	}
	return choices[at], true
}

// releasedIdentity chooses the identity of a table that this pipeline does not publish.
func (t table) releasedIdentity() identity {
	own := t.ownIdentity()
	if len(t.Others) > 0 && (t.othersNeedFull() || !t.usable(own)) {
		return t.Identity
	}
	return own
}

// identityStatements give the table the identity to, and keep the way back.
func (t table) identityStatements(to identity) []string {
	var statements []string
	if to != t.Identity {
		statements = append(statements, "ALTER TABLE ONLY "+session.Table(t.Name)+" REPLICA IDENTITY "+to.sql())
	}
	own := t.ownIdentity()
	imposes := to != own && to != t.Identity
	if t.Override != nil && (to == own || imposes) {
		statements = append(statements, fmt.Sprintf("DELETE FROM millrace.identities WHERE relation = %d::regclass AND at <= '%s'", t.ID, t.Override.At))
	}
	if imposes {
		statements = append(statements, fmt.Sprintf("INSERT INTO millrace.identities VALUES (%d, %s, %s)", t.ID, own.literal(), to.literal()))
	}
	return statements
}

func (i identity) literal() string {
	text, _ := json.Marshal(i) // Two strings always encode.
	return session.Literal(string(text))
}

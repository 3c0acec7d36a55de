package ddl

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

func hasSequence(c lcr.Column) bool { return c.Sequence != lcr.Name{} }

// isIdentity is false for a partition's column that draws on its root's sequence.
func isIdentity(c lcr.Column) bool { return c.Identity != "" && hasSequence(c) }

func isSerial(c lcr.Column) bool { return c.Identity == "" && hasSequence(c) }

func sequenceOf(c lcr.Column) lcr.Name { return c.Sequence }

// sequenceNeed returns the sequence of that name among a table's needs.
func sequenceNeed(table *lcr.Table, name lcr.Name) lcr.Object {
	return find(table.Needs, func(o lcr.Object) bool {
		return o.Kind == lcr.ObjectSequence && o.Schema == name.Schema && o.Name == name.Table
	})
}

func sequenceClaim(table *lcr.Table, c lcr.Column) Claim {
	return Claim{Name: c.Sequence, Sequence: sequenceNeed(table, c.Sequence).ID}
}

// keepsSequence reports whether the sequence that a column owns on the target is the one that it is to own.
func (r *reshaping) keepsSequence(c column) bool {
	if isSerial(c.live) && isSerial(c.next) {
		return c.live.Sequence == c.next.Sequence || sequenceNeed(r.Old, c.old.Sequence).ID == sequenceNeed(r.Next, c.next.Sequence).ID
	}
	return isIdentity(c.live) && isIdentity(c.next)
}

// releaseSequences keeps a sequence from going along with a column, since another table may draw on it.
func (r *reshaping) releaseSequences() {
	for _, c := range r.columns {
		if !isSerial(c.live) || !isSerial(c.old) || c.fate == keep || r.keepsSequence(c) {
			continue
		}
		r.do(ownSequence(c.live.Sequence, "NONE"))
		// Otherwise the source may still have it, and says so if not.
		if c.fate == drop || r.Reload {
			r.released = append(slices.Clip(r.released), c.live.Sequence)
		}
	}
}

func (r *reshaping) dropSequences() {
	for _, sequence := range r.released {
		if sequenceNeed(r.Next, sequence).Name == "" {
			r.try("DROP SEQUENCE " + session.Table(sequence))
		}
	}
}

// getsSequence reports whether a column's sequence is to be made, or renamed.
func (r *reshaping) getsSequence(c column) bool {
	const sharesIdentities = 17 // A partition then has its root's, and none of its own.
	if !hasSequence(c.next) || c.live.Sequence == c.next.Sequence || isIdentity(c.next) && r.Parent != 0 && r.atLeast(sharesIdentities) {
		return false
	}
	// A user's column that has none gets none for a mere change of name.
	return c.fate == add || due(r, c, sequenceOf) && (r.Created || hasSequence(c.first) || !hasSequence(c.old))
}

func (r *reshaping) claimsOfSequences() (claims []Claim) {
	for _, c := range r.columns {
		if r.getsSequence(c) {
			claims = append(claims, sequenceClaim(r.Next, c.next))
		}
	}
	return claims
}

// renameSequences relies on an owned sequence being in its table's schema.
func (r *reshaping) renameSequences() {
	for _, c := range r.columns {
		if r.getsSequence(c) && r.keepsSequence(c) {
			// If it was made anew for another table that draws on it, settleSequences takes that one.
			r.try(words("ALTER SEQUENCE", session.Table(c.live.Sequence), "RENAME TO", session.Identifier(c.next.Sequence.Table)),
				when(isSerial(c.live), ownSequence(c.live.Sequence, "NONE")))
		}
	}
}

// RenameSerials follows the new names of a table's sequences ahead of Alter, lest another table that
// draws on one have it made anew. A name that is still taken is left to Alter.
func RenameSerials(ctx context.Context, conn *pgx.Conn, table OID, old, next *lcr.Table) error {
	for _, was := range serialColumns(old) {
		now := find(serialColumns(next), func(c lcr.Column) bool { return c.Number == was.Number })
		if !hasSequence(now) || now.Sequence.Table == was.Sequence.Table || sequenceNeed(old, was.Sequence).ID != sequenceNeed(next, now.Sequence).ID {
			continue
		}
		var sequence string
		err := conn.QueryRow(ctx, `SELECT coalesce((SELECT pg_get_serial_sequence(attrelid::regclass::text, attname)
			FROM pg_attribute WHERE attrelid = $1::int8::oid AND attname = $2), '')`, table, was.Name).Scan(&sequence)
		if err == nil && sequence != "" {
			_, err = attempt(ctx, conn, words("ALTER SEQUENCE", sequence, "RENAME TO", session.Identifier(now.Sequence.Table)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var sequenceType = regexp.MustCompile(` AS (?:smallint|integer|bigint) INCREMENT [^"]*$`)

// sequenceOptions are a column's, as ALTER SEQUENCE takes them. Only the statement that creates a serial's has its type.
func sequenceOptions(table *lcr.Table, c lcr.Column) string {
	options := c.SequenceOptions
	if typed := sequenceType.FindString(script(sequenceNeed(table, c.Sequence).Statements)); typed != "" {
		options = typed
	}
	return words(options, when(!strings.HasSuffix(options, "CYCLE"), "NO CYCLE"))
}

func (r *reshaping) settleSequences() {
	for _, c := range r.columns {
		switch {
		case !c.onTarget() || !hasSequence(c.next):
		case isSerial(c.next) && r.getsSequence(c) && !isIdentity(c.live):
			r.provide(false)
			r.do(ownSequence(c.next.Sequence, session.Identifier(r.Next.Name.Schema, r.Next.Name.Table, c.live.Name)))
		case isIdentity(c.next) && r.getsSequence(c) && !isIdentity(c.live):
			if c.live.NotNull || !r.Lagging {
				r.do(r.alter(onColumn(c, "ADD", identityClause(c.next))))
				r.do(completeIdentity(c.next)...)
			}
		}
	}
}

func (r *reshaping) adjustSequences() {
	for _, c := range r.columns {
		if r.keepsSequence(c) {
			r.adjustSequence(c)
		}
	}
}

func (r *reshaping) adjustSequence(c column) {
	options := sequenceOptions(r.Next, c.next)
	if hasOwnType(c.live) && !hasOwnType(c.next) {
		options = words("AS", c.live.Type, options)
	}
	if due(r, c, func(c lcr.Column) string { return c.SequenceOptions }) || isSerial(c.next) && sequenceOptions(r.Old, c.old) != options {
		// Its value may lie outside the new limits until the source's next one comes.
		statement := words("ALTER SEQUENCE", session.Table(c.live.Sequence), options)
		r.try(statement, statement+" RESTART")
	}
	if due(r, c, func(c lcr.Column) lcr.Identity { return c.Identity }) {
		r.do(r.alter(onColumn(c, "SET GENERATED", strings.ToUpper(string(c.next.Identity)))))
	}
}

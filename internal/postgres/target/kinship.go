package target

import (
	"context"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/publish"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/postgres/source"
)

// Kinship rests on a physical copy having the source's identity and OIDs, but a timeline of its own once promoted.
func (w *writer) Kinship(ctx context.Context, inventory *lcr.Inventory) (kinship apply.Kinship, err error) {
	identity, err := publish.Identity(ctx, w.conn)
	if err != nil || identity != inventory.Source {
		return kinship, err
	}
	timeline, err := session.Timeline(ctx, w.conn)
	if err != nil {
		return kinship, err
	}
	if timeline == inventory.Branch {
		// Servers that began as copies of one empty cluster are alike too, but only the source has its slots.
		err = w.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_replication_slots
			WHERE database = current_database() AND starts_with(slot_name, 'millrace'))`).Scan(&kinship.Same)
		return kinship, err
	}
	history, err := w.readHistory(ctx, timeline)
	if session.State(err) != "" {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("the target is a physical copy of the source, but its promotion point cannot be read " +
			"without the REPLICATION attribute: grant that, or give the point to `millrace instantiate --at`")
		return kinship, nil
	}
	point, found := promotionPoint(history, strconv.FormatInt(inventory.Branch, 10))
	if err != nil || !found {
		return kinship, err
	}
	var ids []lcr.TableID
	for _, listing := range inventory.Listings {
		ids = append(ids, listing.ID)
	}
	conn, err := w.connect(ctx, session.Qualified)
	if err != nil {
		return kinship, err
	}
	defer session.Close(conn)
	kinship.PromotedAt = point
	if kinship.Tables, err = ddl.DescribeNow(ctx, conn, ids); err != nil {
		return kinship, err
	}
	kinship.Pieces, err = source.Pieces(ctx, conn, nil, inventory.Listings)
	return kinship, err
}

func (t *Target) readHistory(ctx context.Context, timeline int64) (string, error) {
	conn, err := session.ConnectRaw(ctx, t.URL, nil, session.Settings{"replication": "database"})
	if err != nil {
		return "", err
	}
	defer session.Close(conn)
	history, err := pglogrepl.TimelineHistory(ctx, conn, int32(timeline))
	return string(history.Content), err
}

// promotionPoint returns where a history left the timeline parent, if that was its last switch.
func promotionPoint(history, parent string) (point offsets.LSN, found bool) {
	for line := range strings.Lines(history) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			var err error
			point, err = offsets.ParseLSN(fields[1])
			found = err == nil && fields[0] == parent
		}
	}
	return point, found
}

package source

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/millrace-db/millrace/internal/capture"
	"github.com/millrace-db/millrace/internal/offsets"
)

// readHistory asks a walsender that is not streaming yet for the server's timelines.
func readHistory(ctx context.Context, walsender *pgconn.PgConn) (capture.History, error) {
	system, err := pglogrepl.IdentifySystem(ctx, walsender)
	history := capture.History{Branch: int64(system.Timeline)}
	if err != nil || system.Timeline == 1 {
		return history, err
	}
	file, err := pglogrepl.TimelineHistory(ctx, walsender, system.Timeline)
	if err == nil {
		history.Left, err = parseHistory(string(file.Content))
	}
	if err != nil {
		return history, fmt.Errorf("read the history of timeline %d: %w", system.Timeline, err)
	}
	return history, nil
}

// parseHistory reads a history file, whose lines are a timeline, where it was left, and why.
func parseHistory(file string) (map[int64]offsets.LSN, error) {
	left := map[int64]offsets.LSN{}
	for line := range strings.Lines(file) {
		fields := strings.Fields(line)
		if len(fields) < 2 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		timeline, err := strconv.ParseInt(fields[0], 10, 64)
		if err != nil {
			return nil, err
		}
		if left[timeline], err = offsets.ParseLSN(fields[1]); err != nil {
			return nil, err
		}
	}
	return left, nil
}

package apply

import (
	"fmt"
	"slices"
	"time"
)

// absenceLimit is longer than Kafka takes to hand a lane on.
const absenceLimit = 15 * time.Second

// absence is when a lead first saw that a lane was not at its work, or zero.
type absence struct{ since time.Time }

// judge adds it to a report as trouble if that has gone on for too long.
func (a *absence) judge(job *Job, report *Report, now time.Time) {
	missed := slices.IndexFunc(report.Absent, func(lane int) bool {
		if job.Haul != nil {
			return lane < len(job.Haul.From)
		}
		// A lane that has come to the barrier has done its part.
		return report.Positions[lane].At.Commit.Next() != report.TroubleAt
	})
	switch {
	case missed < 0:
		a.since = time.Time{}
	case a.since.IsZero():
		a.since = now
	case report.Trouble == "" && now.Sub(a.since) > absenceLimit:
		report.Trouble = fmt.Sprintf("no process works on lane %d: check that every apply has the same `lanes`, "+
			"and can connect to Kafka and the target", report.Absent[missed])
	}
}

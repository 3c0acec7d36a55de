package apply

import (
	"testing"
	"time"

	"github.com/millrace-db/millrace/internal/offsets"
)

func TestOnlyALaneWithWorkLeftIsMissed(t *testing.T) {
	barrier := offsets.LSN{Low: 100}
	positions := make([]Progress, 3)
	positions[1].At = barrier.Boundary()
	haul := &Job{Haul: &Haul{From: make([]int64, 2)}}
	for name, c := range map[string]struct {
		job    *Job
		lane   int
		missed bool
	}{
		"at the barrier":    {new(Job), 1, false},
		"short of it":       {new(Job), 2, true},
		"with a partition":  {haul, 1, true},
		"without partition": {haul, 2, false},
	} {
		var a absence
		now, report := time.Unix(1e9, 0), Report{Positions: positions, Absent: []int{c.lane}, TroubleAt: barrier.Next()}
		if a.judge(c.job, &report, now); report.Trouble != "" {
			t.Errorf("%s: missed at first sight", name)
		}
		if a.judge(c.job, &report, now.Add(2*absenceLimit)); (report.Trouble != "") != c.missed {
			t.Errorf("%s: the trouble is %q", name, report.Trouble)
		}
	}
}

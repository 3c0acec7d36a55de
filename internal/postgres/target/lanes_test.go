package target

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

func (r *rig) post() *apply.Job {
	job := &apply.Job{Lanes: 3, Positions: make([]apply.Progress, 3)}
	r.must(r.w.Post(r.Context(), job))
	return job
}

func (r *rig) enter(job *apply.Job, lane int) *writer {
	w := newWriter(r.w.Target, r.connect(r.w.URL, writing))
	r.must(w.Supersede(r.Context(), job.ID, lane))
	_, err := w.Enter(r.Context(), job.ID, lane)
	r.must(err)
	return w
}

func TestLaneEndsItsOwnEarlierTry(t *testing.T) {
	r := newRig(t, 18, 18)
	job := r.post()
	earlier := r.enter(job, 1)
	report, err := r.w.Report(t.Context(), job)
	if r.must(err); !slices.Equal(report.Absent, []int{2}) {
		t.Errorf("lanes %v are absent", report.Absent)
	}
	other, later := r.enter(job, 2), r.enter(job, 1)
	if earlier.CommitLane(t.Context(), job, 1, new(apply.Progress), false) == nil {
		t.Error("a try commits after the next has read the lane's position")
	}
	r.must(later.CommitLane(t.Context(), job, 1, new(apply.Progress), false))
	r.must(other.CommitLane(t.Context(), job, 2, new(apply.Progress), false))
}

func TestRepairNoticesThatLanesHaveStarted(t *testing.T) {
	r := newRig(t, 18, 18)
	r.exec(r.target, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
	r.post()
	_, err := r.target.Exec(t.Context(), holdCheckpoint, r.w.route())
	if session.State(err) != pgerrcode.SerializationFailure {
		t.Errorf("the fence gives %v", err)
	}
}

func TestLanesMustFitTheConnectionLimit(t *testing.T) {
	r := newRig(t, 18, 18)
	role := fmt.Sprint("limited", databases.Add(1))
	r.exec(r.target, "CREATE ROLE "+role+" CONNECTION LIMIT 14; SET SESSION AUTHORIZATION "+role)
	for lanes, want := range map[int]string{1: "", 4: "", 5: "need 16 connections, and only 14"} {
		found, err := (&Target{Lanes: lanes}).checkRoom(t.Context(), r.target)
		if r.must(err); (found == nil) != (want == "") || !strings.Contains(fmt.Sprint(found), want) {
			t.Errorf("%d lanes: %v", lanes, found)
		}
	}
}

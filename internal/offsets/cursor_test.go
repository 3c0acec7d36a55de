package offsets

import "testing"

func at(lsn, place uint64) Position { return Position{LSN{Low: lsn}, place} }

func TestJudge(t *testing.T) {
	cursor := Cursor{At: at(10, 3)}
	for name, c := range map[string]struct {
		from, to  Position
		confirmed uint64
		want      Verdict
	}{
		"ends at the reader":            {at(5, 0), at(10, 3), 5, Repeated},
		"empty, at the reader":          {at(10, 3), at(10, 3), 10, Repeated},
		"overlaps":                      {at(10, 0), at(10, 4), 10, Keep},
		"starts at the reader":          {at(10, 3), at(12, 0), 10, Keep},
		"its transaction will be sent":  {at(10, 4), at(12, 0), 10, Early},
		"its transaction was confirmed": {at(12, 0), at(12, 0), 11, Hole},
	} {
		if got := cursor.Judge(Span{From: c.from, To: c.to, Confirmed: LSN{Low: c.confirmed}}); got != c.want {
			t.Errorf("%s: got verdict %d, want %d", name, got, c.want)
		}
	}
}

func TestVerify(t *testing.T) {
	commit := Commit{LSN: LSN{Low: 10}, XID: 7, Time: 1}
	bound := func(lsn uint64) Commit { return StartAt(LSN{Low: lsn}).Last }
	for name, c := range map[string]struct {
		a, b  Commit
		agree bool
	}{
		"the same commit":          {commit, commit, true},
		"another id":               {commit, Commit{commit.LSN, 8, 1}, false},
		"another time":             {commit, Commit{commit.LSN, 7, 2}, false},
		"two bounds":               {bound(5), bound(20), true},
		"a commit below the bound": {commit, bound(11), true},
		"a commit at the bound":    {commit, bound(10), false},
	} {
		for _, err := range []error{Cursor{Last: c.a}.Verify(c.b), Cursor{Last: c.b}.Verify(c.a)} {
			if (err == nil) != c.agree {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
}

package snapshot

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// Report says what was loaded.
type Report struct {
	Tables  []TableReport
	Rows    int64
	LSN     offsets.LSN // the highest of the tables', which differ only after an interruption
	Elapsed time.Duration
}

// TableReport is one table of a Report.
type TableReport struct {
	Name lcr.Name
	Rows int64
	LSN  offsets.LSN
}

func (r *Report) add(name lcr.Name, end *lcr.End) {
	r.Tables = append(r.Tables, TableReport{Name: name, Rows: end.Rows, LSN: end.LSN})
	r.Rows += end.Rows
	r.LSN = offsets.Later(r.LSN, end.LSN)
}

// Print writes the report for a person.
func (r *Report) Print(w io.Writer, site string) error {
	if len(r.Tables) == 0 {
		_, err := fmt.Fprintf(w, "%s has no selected table to load.\n", site)
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TABLE\tROWS\tLSN")
	for _, t := range r.Tables {
		fmt.Fprintf(table, "%s\t%d\t%s\n", t.Name, t.Rows, t.LSN)
	}
	fmt.Fprintf(table, "Loaded %d rows of %d tables from %s in %s. Consistent LSN: %s\n",
		r.Rows, len(r.Tables), site, r.Elapsed.Round(time.Millisecond), r.LSN)
	return table.Flush()
}

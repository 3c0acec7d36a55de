package cli

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/millrace-db/millrace/internal/compare"
	"github.com/millrace-db/millrace/internal/pipeline"
	"github.com/millrace-db/millrace/internal/selection"
)

const aboutTables = "A TABLE is a pattern, as under `tables` in the file, and names a table of the source."

func (a *app) compare() *cobra.Command {
	return a.comparing(&cobra.Command{
		Use:   "compare [TABLE...]",
		Short: "Find the rows in which a target differs from its source",
		Long: "Find the rows in which a target differs from its source, at one position while both are busy.\n" +
			"It exits with 1 if any differ, or a table cannot be compared.\n" + aboutTables,
		Example: "  millrace compare\n  millrace compare --json --site replica 'hr.*'",
	}, (*pipeline.Pipeline).Compare)
}

func (a *app) repair() *cobra.Command {
	return a.comparing(&cobra.Command{
		Use:   "repair [TABLE...]",
		Short: "Mend the rows in which a target differs from its source",
		Long: "Mend the rows in which a target differs from its source, in step with the stream. A route that has stopped\n" +
			"is first brought up to the source. It exits with 1 if a table cannot be compared or mended.\n" + aboutTables,
		Example: "  millrace repair\n  millrace repair --site replica public.orders",
	}, (*pipeline.Pipeline).Repair)
}

func (a *app) comparing(command *cobra.Command, work func(*pipeline.Pipeline, context.Context, pipeline.Scope) ([]*compare.Report, error)) *cobra.Command {
	var scope pipeline.Scope
	flags := command.Flags()
	asJSON := flags.Bool("json", false, "print JSON")
	flags.StringVar(&scope.Site, "site", "", "only the target of this `NAME`")
	flags.IntVar(&scope.Limit, "limit", 100, "list at most `N` keys of each table; all are counted")
	command.Args = func(_ *cobra.Command, tables []string) (err error) {
		if scope.Limit < 0 {
			return errors.New("--limit cannot be negative")
		}
		scope.Tables, err = selection.Parse(tables)
		return err
	}
	return a.acting(command, func(ctx context.Context, p *pipeline.Pipeline) error {
		reports, err := work(p, ctx, scope)
		if errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		}
		if err != nil && reports == nil {
			return err
		}
		result := newComparisonResult(reports, err == nil)
		if err := cmp.Or(err, result.print(os.Stdout, *asJSON)); err != nil || result.Equal {
			return err
		}
		return pipeline.ErrReported
	})
}

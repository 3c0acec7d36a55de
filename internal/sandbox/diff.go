package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

const (
	maxRowsToExplain = 100_000 // a larger table is reported without examples
	maxExamples      = 5
)

// pinTextForms makes equal values print alike whatever each database's own defaults are.
const pinTextForms = `
	SET DateStyle = 'ISO, YMD'; SET IntervalStyle = postgres; SET TimeZone = 'UTC';
	SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C';
	SET client_encoding = 'UTF8'; SET search_path = pg_catalog; SET quote_all_identifiers = off;
	SET row_security = off; SET statement_timeout = 0; SET jit = off`

const listTables = `
	SELECT format('%I.%I', n.nspname, c.relname),
	       coalesce((SELECT string_agg(quote_ident(attname), ', ' ORDER BY attname)
	                 FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped), '')
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'millrace')`

// Diff compares every user table of two databases, outside the schema "millrace", and describes
// each difference in a line. Tables are equal when they have the same column names, in any order,
// and the same rows in text form, each the same number of times. A partition or an inheriting
// table is compared on its own. Each database is read in one snapshot.
func Diff(ctx context.Context, sourceURL, targetURL string) ([]string, error) {
	return compare(ctx, sourceURL, targetURL, func(source, target *database) (differences []string, err error) {
		for _, table := range sortedKeys(source.columns, target.columns) {
			found, err := diffTable(ctx, source, target, table)
			if err != nil {
				return nil, fmt.Errorf("compare %s: %w", table, err)
			}
			for _, difference := range found {
				differences = append(differences, table+": "+difference)
			}
		}
		return differences, nil
	})
}

func compare(ctx context.Context, sourceURL, targetURL string, diff func(source, target *database) ([]string, error)) ([]string, error) {
	source, err := openDatabase(ctx, "source", sourceURL)
	if err != nil {
		return nil, err
	}
	defer source.conn.Close(ctx)
	target, err := openDatabase(ctx, "target", targetURL)
	if err != nil {
		return nil, err
	}
	defer target.conn.Close(ctx)
	return diff(source, target)
}

func diffTable(ctx context.Context, source, target *database, table string) ([]string, error) {
	for _, db := range []*database{source, target} {
		if _, ok := db.columns[table]; !ok {
			return []string{"missing from the " + db.role}, nil
		}
	}
	if want, got := source.columns[table], target.columns[table]; want != got {
		return []string{fmt.Sprintf("columns are (%s) in the source and (%s) in the target", want, got)}, nil
	}
	want, got, err := askBoth(source, target, func(db *database) (digest, error) { return db.digest(ctx, table) })
	if err != nil || want == got {
		return nil, err
	}
	differences := []string{fmt.Sprintf("rows differ (%d in the source, %d in the target)", want.rows, got.rows)}
	if max(want.rows, got.rows) > maxRowsToExplain {
		return differences, nil
	}
	wantRows, gotRows, err := askBoth(source, target, func(db *database) (map[string]int, error) { return db.countRows(ctx, table) })
	if err != nil {
		return nil, err
	}
	for _, row := range sortedKeys(wantRows, gotRows) {
		if wantRows[row] != gotRows[row] && len(differences) <= maxExamples {
			differences = append(differences, fmt.Sprintf("%d in the source, %d in the target: %s", wantRows[row], gotRows[row], row))
		}
	}
	return differences, nil
}

func askBoth[T any](source, target *database, ask func(*database) (T, error)) (fromSource, fromTarget T, err error) {
	var group errgroup.Group
	group.Go(func() (err error) { fromSource, err = ask(source); return err })
	group.Go(func() (err error) { fromTarget, err = ask(target); return err })
	err = group.Wait()
	return fromSource, fromTarget, err
}

func sortedKeys[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// database is one side of a comparison, inside a read-only transaction.
type database struct {
	role    string
	conn    *pgx.Conn
	columns map[string]string // by quoted table name: the quoted column names, sorted
}

// digest stands for a multiset of rows: a sum ignores their order, and counts each duplicate.
type digest struct {
	rows    int64
	hashSum string
}

func openDatabase(ctx context.Context, role, url string) (*database, error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("connect to the %s: %w", role, err)
	}
	db := &database{role: role, conn: conn}
	if _, err = conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"+pinTextForms); err == nil {
		db.columns, err = queryMap[string](ctx, conn, listTables)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("list the %s's tables: %w", role, err), conn.Close(ctx))
	}
	return db, nil
}

func (db *database) rowsAsText(table string) string {
	return fmt.Sprintf(`(SELECT ROW(%s)::text COLLATE "C" FROM ONLY %s) AS t(line)`, db.columns[table], table)
}

func (db *database) digest(ctx context.Context, table string) (digest, error) {
	var d digest
	err := db.conn.QueryRow(ctx, "SELECT count(*), coalesce(sum(hashtextextended(line, 0)), 0)::text FROM "+db.rowsAsText(table)).
		Scan(&d.rows, &d.hashSum)
	return d, err
}

// countRows says how often each row occurs. A long row is cut short and told apart by its hash.
func (db *database) countRows(ctx context.Context, table string) (map[string]int, error) {
	return queryMap[int](ctx, db.conn, `
		SELECT CASE WHEN length(line) <= 500 THEN line
		            ELSE format('%s... (%s characters, hash %s)', left(line, 500), length(line), hashtextextended(line, 0)) END,
		       count(*)
		FROM `+db.rowsAsText(table)+` GROUP BY 1`)
}

func queryMap[V any](ctx context.Context, conn *pgx.Conn, sql string, args ...any) (map[string]V, error) {
	var key string
	var value V
	result := map[string]V{}
	rows, _ := conn.Query(ctx, sql, args...) // ForEachRow reports the error
	_, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error {
		result[key] = value
		return nil
	})
	return result, err
}

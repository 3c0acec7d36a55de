package publish

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/finding"
	"github.com/millrace-db/millrace/internal/postgres/ctas"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/selection"
)

// eventTrigger is one of the triggers that all pipelines of a database share.
// The trigger millrace_NAME runs the function millrace.on_NAME.
type eventTrigger struct{ name, event string }

var eventTriggers = []eventTrigger{
	{"query", "ddl_command_start WHEN TAG IN ('CREATE TABLE AS', 'SELECT INTO', 'ALTER TABLE')"},
	{"unlogging", "ddl_command_start WHEN TAG IN ('ALTER TABLE')"}, // Triggers fire in the order of their names.
	{"rewrite", "table_rewrite"},
	{"drop", "sql_drop"},
	{"command", "ddl_command_end"},
}

var (
	functions = script(ddl.FactsFunction, ctas.ChecksumFunction("millrace.source_checksum"),
		sqlText("objects", "selection", "locks", "fitting", "announce", "drops", "unlogging", "command"))
	functionNames    = namesOfFunctions(functions)
	functionsVersion = fmt.Sprintf("%x", sha256.Sum256([]byte(functions)))
	createFunctions  = functions + "COMMENT ON FUNCTION millrace.on_command IS '" + functionsVersion + "'"
	// A role that may not drop an event trigger may still drop its function.
	dropFunctions = "DROP FUNCTION IF EXISTS " + inSchema(functionNames) + " CASCADE"
)

func namesOfFunctions(sql string) (names []string) {
	for _, match := range regexp.MustCompile(`CREATE OR REPLACE FUNCTION millrace\.(\w+)`).FindAllStringSubmatch(sql, -1) {
		names = append(names, match[1])
	}
	return names
}

const currentTimeline = "left(pg_walfile_name(pg_current_wal_lsn()), 8)"

// triggerState is how far a database is from announcing its schema changes.
type triggerState struct {
	Superuser        bool
	FunctionsCurrent bool
	Triggers         map[string]bool // those that exist, and whether each always fires
	Revocations      []string        // of privileges that other roles must not have

	OrdersCurrent bool // the triggers know what this pipeline selects
	Littered      bool // it has revisions left, which are of no use once they are in the log
}

var triggersQuery = `
WITH own AS (SELECT oid, proname FROM pg_proc WHERE pronamespace = to_regnamespace('millrace') AND proname = ANY ($2::name[]))
SELECT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user),
	(SELECT count(*) = cardinality($2) FROM own) AND EXISTS (SELECT FROM own WHERE obj_description(oid, 'pg_proc') = $3),
	(SELECT json_object_agg(evtname, evtenabled = 'A' AND evtfoid IN (SELECT oid FROM own)) FROM pg_event_trigger),
	ARRAY(` + exposuresQuery + `)`

func (t *triggerState) readTriggers(ctx context.Context, conn *pgx.Conn) error {
	err := conn.QueryRow(ctx, triggersQuery, ownTables, functionNames, functionsVersion).Scan(&t.Superuser, &t.FunctionsCurrent, &t.Triggers, &t.Revocations)
	if err != nil {
		return fmt.Errorf("read the event triggers: %w", err)
	}
	return nil
}

// mending returns the statements that create or enable the event triggers that do not always fire.
func (t triggerState) mending() (statements []string) {
	for _, trigger := range eventTriggers {
		name := "millrace_" + trigger.name
		fires, exists := t.Triggers[name]
		if fires {
			continue
		}
		if exists {
			statements = append(statements, "DROP EVENT TRIGGER "+name)
		}
		statements = append(statements,
			fmt.Sprintf("CREATE EVENT TRIGGER %s ON %s EXECUTE FUNCTION millrace.on_%s()", name, trigger.event, trigger.name),
			"ALTER EVENT TRIGGER "+name+" ENABLE ALWAYS")
	}
	return statements
}

func (t triggerState) hasTriggers() bool { return len(t.mending()) == 0 }

// lacksTriggers reports whether Prepare will leave the database without them.
func (t triggerState) lacksTriggers() bool { return !t.hasTriggers() && !t.Superuser }

func (t triggerState) announcing() bool {
	return t.hasTriggers() && t.FunctionsCurrent && t.OrdersCurrent
}

func (s state) triggerWarnings() []finding.Finding {
	if !s.lacksTriggers() {
		return nil
	}
	return []finding.Finding{warning(script(s.mending()...), "%s may not create event triggers, so a schema change has its tables "+
		"copied again: after `millrace prepare`, have a superuser run this", s.Role)}
}

func (p Publisher) triggerSteps(s state) (steps []step) {
	if !s.FunctionsCurrent {
		steps = append(steps, quietStep("create the functions that announce schema changes", createFunctions))
	}
	if !s.OrdersCurrent {
		steps = append(steps, quietStep("record the selection for them", fmt.Sprintf("UPDATE millrace.publishers SET orders = %s, timeline = %s WHERE %s",
			session.Literal(p.orders(s)), currentTimeline, p.ownRows())))
	}
	if len(s.Revocations) > 0 {
		steps = append(steps, shownStep("keep other roles from forging a schema change", script(slices.Sorted(slices.Values(s.Revocations))...)))
	}
	if s.Superuser && !s.hasTriggers() {
		steps = append(steps, quietStep("create the event triggers", script(s.mending()...)))
	}
	return steps
}

// orders tell the event triggers, in JSON, what the pipeline wants.
func (p Publisher) orders(s state) string {
	portable := func(c, otherwise selection.Condition) selection.Portable {
		if c == nil {
			c = otherwise
		}
		return c.Portable()
	}
	text, _ := json.Marshal(map[string]any{ // Strings always encode.
		"publication": s.PublicationName, "slot": s.SlotName,
		"selected":     portable(p.Selected, selection.All{}),
		"keyed":        portable(p.Keyed, selection.Any{}),
		"by_statement": portable(p.ByStatement, selection.Any{}),
	})
	return string(text)
}

// tidy deletes the pipeline's revisions, and the notes that a failed trigger has left.
func (p Publisher) tidy(ctx context.Context, conn *pgx.Conn, s state) error {
	if !s.Littered {
		return nil
	}
	return withBooks(ctx, conn, func() error {
		return execute(ctx, conn, "DELETE FROM millrace.revisions WHERE "+p.ownRows(), "DELETE FROM millrace.underway")
	})
}

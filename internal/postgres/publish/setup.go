package publish

import (
	"fmt"

	"github.com/millrace-db/millrace/internal/finding"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// The bookkeeping tables, shared by every pipeline that reads the database. Each has
// a key, so that a publication FOR ALL TABLES cannot stop it from being updated.
const createTables = `CREATE TABLE IF NOT EXISTS millrace.publishers (
  pipeline text, site text, stage text NOT NULL, publication oid NOT NULL DEFAULT 0,
  PRIMARY KEY (pipeline, site));
CREATE TABLE IF NOT EXISTS millrace.identities (
  relation regclass PRIMARY KEY, former jsonb NOT NULL, imposed jsonb NOT NULL);
CREATE TABLE IF NOT EXISTS millrace.published (
  pipeline text, site text, table_id bigint,
  schema_name text NOT NULL, table_name text NOT NULL, parents jsonb NOT NULL,
  since pg_lsn NOT NULL, reason text NOT NULL, removed boolean NOT NULL,
  wants_full boolean NOT NULL, shape jsonb NOT NULL, tablespace text NOT NULL,
  PRIMARY KEY (table_id, pipeline, site));
ALTER TABLE millrace.published REPLICA IDENTITY FULL;
CREATE TABLE IF NOT EXISTS millrace.sequences (
  pipeline text, site text, sequence_id bigint, state jsonb NOT NULL, revision bigint NOT NULL,
  PRIMARY KEY (sequence_id, pipeline, site));
ALTER TABLE millrace.sequences REPLICA IDENTITY FULL`

const dropTables = "DROP TABLE IF EXISTS millrace.published, millrace.sequences, millrace.identities, millrace.publishers"

// setupSteps make or mend the bookkeeping tables and the publication. They run in one transaction.
func (p Publisher) setupSteps(s state) []finding.Finding {
	var steps []finding.Finding
	add := func(message, sql string) { steps = append(steps, newFinding(finding.Pending, sql, "%s", message)) }

	if s.SchemaOwner == "" {
		add("create schema millrace", "CREATE SCHEMA millrace")
	}
	if !s.Installed {
		add("create Millrace's own tables", createTables)
	}
	if s.Stage == unregistered {
		add("register the pipeline", p.setStage(pending))
	}

	name := session.Identifier(s.PublicationName)
	options := "(publish = 'insert, update, delete, truncate', publish_via_partition_root = false"
	if s.Major >= generatedColumnsSince {
		// Without it, FULL would make UPDATE fail on a table with such a column.
		options += ", publish_generated_columns = stored"
	}
	options += ")"
	if s.Publication == nil {
		add("create the publication", "CREATE PUBLICATION "+name+" FOR TABLE millrace.published, millrace.sequences WITH "+options)
		return steps
	}
	alter := "ALTER PUBLICATION " + name
	if !s.Publication.OptionsRight {
		add("restore the publication's options", alter+" SET "+options)
	}
	for _, schema := range s.Publication.Schemas {
		add("take schema "+schema+" out of the publication", alter+" DROP TABLES IN SCHEMA "+session.Identifier(schema))
	}
	for _, table := range []string{ListingsTable, SequencesTable} {
		filtered, member := s.Publication.Filtered[table]
		if filtered {
			add("remove the filter on millrace."+table, alter+" DROP TABLE millrace."+table)
		}
		if filtered || !member {
			add("publish millrace."+table, alter+" ADD TABLE millrace."+table)
			if table == SequencesTable {
				add("send the sequences' values again", p.restateStatement())
			}
		}
	}
	return steps
}

func (p Publisher) setStage(to stage) string {
	return fmt.Sprintf("INSERT INTO millrace.publishers VALUES (%s, %s, '%s')\n"+
		"  ON CONFLICT (pipeline, site) DO UPDATE SET stage = excluded.stage",
		session.Literal(p.Pipeline), session.Literal(p.Site), to)
}

// ownRows is the condition for this pipeline's rows of a bookkeeping table.
func (p Publisher) ownRows() string {
	return "pipeline = " + session.Literal(p.Pipeline) + " AND site = " + session.Literal(p.Site)
}

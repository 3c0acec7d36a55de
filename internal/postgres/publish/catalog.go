package publish

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
)

// table is what the catalog and the bookkeeping tables say of one table.
type table struct {
	ID         lcr.TableID `json:"id"`
	Name       lcr.Name    `json:"name"`
	Parents    []lcr.Name  `json:"parents"`
	Tablespace string      `json:"tablespace"`
	Ordinary   bool        `json:"ordinary"` // neither partitioned, nor Millrace's, nor an extension's
	Unlogged   bool        `json:"unlogged"`
	Shape      shape       `json:"shape"`

	Owner       string `json:"owner"`
	Owned       bool   `json:"owned"`
	Readable    bool   `json:"readable"`
	RowSecurity bool   `json:"row_security"` // policies apply to the role

	Member   bool `json:"member"`   // of this pipeline's publication
	Filtered bool `json:"filtered"` // there, by rows or columns

	Identity      identity      `json:"identity"`
	Keys          []key         `json:"keys"`
	StoredColumn  bool          `json:"stored_column"`
	VirtualColumn bool          `json:"virtual_column"`
	Others        []publication `json:"others"` // other publications of its updates or deletes

	Dropped bool
	Loading bool // as the target of a pipeline
	entry
}

// key is an index that PostgreSQL accepts as a replica identity.
type key struct {
	Name      string `json:"name"`
	Primary   bool   `json:"primary"`
	Generated bool   `json:"generated"` // it has a generated column
}

type publication struct {
	Name           string `json:"name"`
	ColumnList     bool   `json:"column_list"`
	RowFilter      bool   `json:"row_filter"`
	OmitsGenerated bool   `json:"omits_generated"`
}

// tablesQuery calls nothing that locks a table, so a running migration cannot hold it up.
// OIDs from 16384 are users'. It takes an expression for OmitsGenerated and a further condition.
const tablesQuery = `
SELECT json_build_object(
	'id', c.oid::bigint,
	'name', json_build_object('schema', n.nspname, 'table', c.relname),
	'parents', lineage.parents,
	'tablespace', (SELECT spcname FROM pg_tablespace WHERE oid = coalesce(nullif(c.reltablespace, 0),
		(SELECT dattablespace FROM pg_database WHERE datname = current_database()))),
	'ordinary', c.relkind = 'r' AND n.nspname NOT IN ('millrace', 'information_schema') AND n.nspname !~ '^pg_'
		AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e' OFFSET 0),
	'unlogged', c.relpersistence = 'u',
	'owner', pg_get_userbyid(c.relowner),
	'owned', pg_has_role(c.relowner, 'USAGE'),
	'readable', coalesce(has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'), true),
	'row_security', row_security_active(c.oid),
	'member', m.oid IS NOT NULL,
	'filtered', m.prqual IS NOT NULL OR m.prattrs IS NOT NULL,
	'identity', json_build_object('kind', c.relreplident, 'index', indexes.identity),
	'keys', indexes.keys,
	'stored_column', columns.stored,
	'virtual_column', columns.virtual,
	'others', others.publications,
	'shape', json_build_object(
		'columns', hashtextextended(columns.definition, 0)::text,
		'key', concat(c.relreplident, indexes.definition),
		'types', hashtextextended(types.definition, 0)::text,
		'partition', hashtextextended(concat(lineage.tables, c.relpartbound), 0)::text,
		'membership', concat(ours.xmin, '/', m.oid),
		'file', c.relfilenode::bigint,
		'stamps', columns.stamps))
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_publication ours ON ours.pubname = $1
LEFT JOIN pg_publication_rel m ON m.prrelid = c.oid AND m.prpubid = ours.oid
CROSS JOIN LATERAL (
	SELECT c.oid || array_agg(a.oid ORDER BY level) AS tables, c.relnamespace || array_agg(a.relnamespace) AS schemas,
		json_agg(json_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = a.relnamespace),
			'table', a.relname) ORDER BY level) AS parents
	FROM pg_partition_ancestors(c.oid) WITH ORDINALITY AS above (relid, level),
		LATERAL (SELECT oid, relname, relnamespace FROM pg_class WHERE oid = relid OFFSET 0) a
	WHERE c.relispartition AND level > 1) lineage
CROSS JOIN LATERAL (
	SELECT string_agg(ROW(attnum, attname, format_type(atttypid, atttypmod), atttypid, attcollation, attgenerated)::text,
			'' ORDER BY attnum) AS definition,
		bool_or(attgenerated = 's' AND NOT attisdropped) AS stored,
		bool_or(attgenerated = 'v' AND NOT attisdropped) AS virtual,
		array_agg(attnum) FILTER (WHERE attgenerated <> '') AS generated,
		array_agg(attnum) FILTER (WHERE NOT attnotnull) AS nullable,
		array_agg(atttypid) FILTER (WHERE atttypid >= 16384) AS user_types,
		json_object_agg(attnum, json_build_object('x', a.xmin::text, 'b', atthasmissing, 'd', CASE WHEN atthasdef THEN
			(SELECT oid::bigint FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum) END))
			FILTER (WHERE NOT attisdropped) AS stamps
	FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0) columns
CROSS JOIN LATERAL (
	SELECT min(name) FILTER (WHERE indisreplident AND c.relreplident = 'i') AS identity,
		string_agg(ROW(indisprimary, indimmediate, parts)::text, '' ORDER BY indisprimary)
			FILTER (WHERE indisprimary OR indisreplident) AS definition,
		json_agg(json_build_object('name', name, 'primary', indisprimary, 'generated', parts && columns.generated))
			FILTER (WHERE indimmediate AND NOT coalesce(parts && columns.nullable, false)) AS keys
	FROM (SELECT *, (indkey::int2[])[0:indnkeyatts - 1] AS parts,
			(SELECT relname::text FROM pg_class WHERE oid = indexrelid) AS name
		FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL) i) indexes
CROSS JOIN LATERAL (
	WITH RECURSIVE used (id) AS (
		SELECT unnest(columns.user_types)
		UNION
		SELECT part FROM used, unnest((
			SELECT ARRAY[typbasetype, typelem]
				|| ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
				|| ARRAY(SELECT rngsubtype FROM pg_range WHERE id IN (rngtypid, rngmultitypid))
			FROM pg_type WHERE oid = id)) part
		WHERE part >= 16384)
	SELECT string_agg((
		SELECT ROW(format_type(oid, NULL), typnotnull,
			ARRAY(SELECT (oid, enumlabel) FROM pg_enum WHERE enumtypid = id ORDER BY enumsortorder),
			ARRAY(SELECT (attname, atttypid, atttypmod) FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 ORDER BY attnum),
			ARRAY(SELECT oid FROM pg_constraint WHERE contypid = id ORDER BY oid))::text
		FROM pg_type WHERE oid = id), '' ORDER BY id) AS definition
	FROM used) types
CROSS JOIN LATERAL (
	SELECT json_agg(json_build_object('name', p.pubname, 'column_list', named.column_list,
		'row_filter', named.row_filter, 'omits_generated', %s) ORDER BY p.pubname) AS publications
	FROM pg_publication p, LATERAL (
		SELECT count(*) > 0 AS found, bool_or(prattrs IS NOT NULL) AS column_list, bool_or(prqual IS NOT NULL) AS row_filter
		FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = ANY (lineage.tables)) named
	WHERE p.pubname <> $1 AND (p.pubupdate OR p.pubdelete) AND (p.puballtables OR named.found
		OR EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = ANY (lineage.schemas)))) others
WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND c.oid >= 16384
	AND (n.nspname, c.relname) NOT IN (('millrace', 'published'), ('millrace', 'sequences')) AND %s
ORDER BY n.nspname, c.relname`

// readCatalog describes the given tables, or all if only is nil.
func readCatalog(ctx context.Context, conn *pgx.Conn, s state, only []lcr.TableID) ([]table, error) {
	omitsGenerated, condition, args := "false", "true", []any{s.PublicationName}
	if s.Major >= generatedColumnsSince {
		omitsGenerated = "p.pubgencols <> 's'"
	}
	if only != nil {
		condition, args = "c.oid = ANY ($2::bigint[]::oid[])", append(args, only)
	}
	rows, _ := conn.Query(ctx, fmt.Sprintf(tablesQuery, omitsGenerated, condition), args...)
	tables, err := pgx.CollectRows(rows, pgx.RowTo[table])
	if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return tables, nil
}

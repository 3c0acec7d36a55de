CREATE OR REPLACE FUNCTION millrace.is_table(class oid, id oid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN class = 'pg_class'::regclass AND EXISTS (SELECT FROM pg_class WHERE oid = id AND relkind IN ('r', 'p'));
END $$;

-- The catalogs of the objects that a target may get.
CREATE OR REPLACE FUNCTION millrace.piece_classes() RETURNS oid[] LANGUAGE sql IMMUTABLE
RETURN ARRAY['pg_class'::regclass, 'pg_type'::regclass, 'pg_proc'::regclass, 'pg_trigger'::regclass, 'pg_namespace'::regclass,
    'pg_extension'::regclass, 'pg_collation'::regclass, 'pg_operator'::regclass, 'pg_opclass'::regclass,
    'pg_ts_dict'::regclass, 'pg_ts_config'::regclass]::oid[];

-- Whether this transaction has written a catalog row since it last announced anything. It may say yes in error.
CREATE OR REPLACE FUNCTION millrace.is_fresh(writer xid, command cid) RETURNS boolean LANGUAGE sql STABLE
RETURN age(writer) <= 0 AND command::text::bigint >= coalesce(nullif(current_setting('millrace.floor', true), '')::bigint, 0);

-- A relation's row type is written when it is created, renamed or moved, which all lock it exclusively.
CREATE OR REPLACE FUNCTION millrace.is_freshly_named(relation oid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_type WHERE oid = (SELECT reltype FROM pg_class WHERE oid = relation) AND millrace.is_fresh(xmin, cmin));
END $$;

-- The catalog rows that define a table.
CREATE OR REPLACE FUNCTION millrace.rows_of(relation oid, OUT writer xid, OUT command cid, OUT remover xid) RETURNS SETOF record LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT xmin, cmin, xmax FROM pg_class WHERE oid = relation
    UNION ALL SELECT xmin, cmin, xmax FROM pg_attribute WHERE attrelid = relation AND attnum > 0
    UNION ALL SELECT xmin, cmin, xmax FROM pg_attrdef WHERE adrelid = relation
    UNION ALL SELECT xmin, cmin, xmax FROM pg_constraint WHERE conrelid = relation AND (contype <> 'f' OR conparentid = 0)
    UNION ALL SELECT xmin, cmin, xmax FROM pg_trigger WHERE tgrelid = relation AND NOT tgisinternal
    UNION ALL SELECT xmin, cmin, xmax FROM pg_index WHERE indrelid = relation
    UNION ALL SELECT c.xmin, c.cmin, c.xmax FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = relation;
END $$;

-- Whether others have changed a table since the snapshot of a repeatable read, which hides that from queries.
CREATE OR REPLACE FUNCTION millrace.is_outdated(relation oid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') NOT IN ('repeatable read', 'serializable') THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM millrace.rows_of(relation), pg_current_xact_id() own WHERE CASE WHEN remover <> 0 THEN
            pg_xact_status((own::text::bigint + age(own::xid) - age(remover))::text::xid8) = 'committed' END)
        OR EXISTS (SELECT FROM pg_class WHERE oid = relation AND relnatts <> (SELECT count(*) FROM pg_attribute WHERE attrelid = relation AND attnum > 0));
END $$;

-- What an object is a part of, or else itself: an index's table, an array's element type, a function's extension.
CREATE OR REPLACE FUNCTION millrace.whole_of(INOUT class oid, INOUT id oid) LANGUAGE plpgsql AS $$
DECLARE
    above record;
BEGIN
    LOOP
        SELECT refclassid, refobjid INTO above FROM pg_depend
        WHERE (classid, objid) = (class, id) AND (refclassid, refobjid) <> (class, id) AND CASE
            WHEN deptype <> 'a' THEN deptype IN ('i', 'e') AND objsubid = 0
            WHEN class = 'pg_class'::regclass THEN EXISTS (SELECT FROM pg_index WHERE indexrelid = id)
            ELSE class IN ('pg_attrdef'::regclass, 'pg_constraint'::regclass) END
        LIMIT 1;
        EXIT WHEN NOT FOUND;
        class := above.refclassid;
        id := above.refobjid;
    END LOOP;
END $$;

-- The relation that a trigger is on, or that owns a sequence.
CREATE OR REPLACE FUNCTION millrace.host_of(class oid, id oid) RETURNS oid LANGUAGE plpgsql AS $$
BEGIN
    IF class = 'pg_trigger'::regclass THEN
        RETURN (SELECT tgrelid FROM pg_trigger WHERE oid = id);
    END IF;
    RETURN (SELECT refobjid FROM pg_depend WHERE (classid, objid, refclassid, deptype) = ('pg_class'::regclass, id, class, 'a') AND refobjsubid > 0);
END $$;

-- An object's name as patterns see it. A schema and an extension have only a schema.
CREATE OR REPLACE FUNCTION millrace.name_of(class oid, id oid, OUT in_schema name, OUT called name) LANGUAGE plpgsql AS $$
DECLARE
    parts constant text[] := (pg_identify_object_as_address(class, id, 0)).object_names;
BEGIN
    CASE class::regclass
    WHEN 'pg_namespace'::regclass THEN
        in_schema := parts[1];
        called := '';
    WHEN 'pg_extension'::regclass THEN
        SELECT nspname, '' INTO in_schema, called FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace WHERE e.oid = id;
    WHEN 'pg_type'::regclass THEN
        SELECT nspname, typname INTO in_schema, called FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE t.oid = id;
    ELSE
        in_schema := parts[cardinality(parts) - 1];
        called := parts[cardinality(parts)];
    END CASE;
END $$;

-- What uses an object or a part of it. Of a table's or a view's users, only those that
-- name something which this command may have renamed, unless all are asked for.
CREATE OR REPLACE FUNCTION millrace.users_of(used_class oid, used_id oid, every boolean, OUT class oid, OUT id oid) RETURNS SETOF record
LANGUAGE plpgsql AS $$
BEGIN
    every := every OR used_class <> 'pg_class'::regclass OR millrace.is_freshly_named(used_id)
        OR EXISTS (SELECT FROM pg_sequence WHERE seqrelid = used_id);
    RETURN QUERY
    WITH RECURSIVE parts (catalog, object) AS (
        SELECT used_class, used_id
        UNION
        SELECT classid, objid FROM parts JOIN pg_depend ON (refclassid, refobjid) = (catalog, object) WHERE deptype IN ('i', 'e'))
    SELECT DISTINCT w.class, w.id
    FROM (
        SELECT DISTINCT classid, objid FROM parts JOIN pg_depend ON (refclassid, refobjid) = (catalog, object)
        WHERE deptype IN ('n', 'a') AND (every OR object <> used_id
            OR EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attnum) = (object, refobjsubid) AND millrace.is_fresh(xmin, cmin)))
    ) d, millrace.whole_of(classid, objid) w
    WHERE w.class = ANY (millrace.piece_classes()) AND w.id <> used_id;
END $$;

-- The functions whose text has an object's name as a word.
CREATE OR REPLACE FUNCTION millrace.mentions_of(class oid, id oid) RETURNS SETOF oid LANGUAGE plpgsql AS $$
DECLARE
    word constant text := nullif(lower((millrace.name_of(class, id)).called), '');
BEGIN
    RETURN QUERY
    SELECT oid FROM pg_proc
    WHERE oid >= 16384 AND class <> 'pg_trigger'::regclass AND pronamespace <> 'millrace'::regnamespace AND probin IS NULL
        AND CASE WHEN strpos(lower(prosrc), word COLLATE "C") > 0 THEN
            lower(prosrc) ~ ('(?<!\w)' || regexp_replace(word COLLATE "C", '([ -/:-@[-`{-~])', '\\\1', 'g') || '(?!\w)') END;
END $$;

-- The tables, and their partitions and heirs at any depth.
CREATE OR REPLACE FUNCTION millrace.with_heirs(tables oid[]) RETURNS oid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE family (id) AS (SELECT unnest(tables) UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = id)
        TABLE family);
END $$;

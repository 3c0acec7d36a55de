-- The wanted objects that are neither parts of others nor members of an extension. A partitioned table depends on itself.
SELECT class, id FROM wanted
WHERE (SELECT count(*) FROM pg_depend WHERE (classid, objid) = (class, id) AND deptype IN ('i', 'e') AND refobjid <> id) = 0

-- The text of the object o, if it is a function whose dependencies the server does not record.
SELECT prosrc FROM pg_proc
WHERE o.class = 'pg_proc'::regclass AND oid = o.id AND (SELECT lanname NOT IN ('c', 'internal') FROM pg_language l WHERE l.oid = prolang)

-- The wanted addresses themselves.
SELECT class, id, '{}'::json FROM wanted

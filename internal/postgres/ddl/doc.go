// Package ddl reads table definitions from a PostgreSQL source and builds the
// same tables on a PostgreSQL target.
//
// A load goes through Create, the rows, IndexStatements, FinishStatements and
// Link. Until Link a table stands alone, even a partition: no parent's index
// slows its load, and no reader of a parent sees it half filled. A table that
// changes in place goes through Alter and Link, with its rows kept or replaced.
//
// Triggers, rules, policies, owners, grants, comments and tablespaces are not
// copied.
package ddl

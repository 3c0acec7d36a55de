// Package ctas holds what a source and a target must agree on to send CREATE TABLE AS as a statement. It does no I/O.
package ctas

import _ "embed"

//go:embed checksum.sql
var checksum string

// ChecksumFunction returns the statement that defines name(relation oid, OUT row_count bigint, OUT checksum text),
// where name is already quoted. The function runs with its caller's rights, calls nothing that a user
// has defined, and gives the same answer for the same rows in any order, session and server.
func ChecksumFunction(name string) string { return "CREATE OR REPLACE FUNCTION " + name + checksum }

// Settings are the parameters that a query's meaning depends on. A target takes over no others.
var Settings = []string{
	"search_path", "TimeZone", "DateStyle", "IntervalStyle", "timezone_abbreviations", "extra_float_digits", "bytea_output",
	"lc_monetary", "lc_numeric", "lc_time", "default_text_search_config", "standard_conforming_strings",
	"array_nulls", "transform_null_equals", "quote_all_identifiers", "xmlbinary", "xmloption",
}

package expr

import (
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
)

// kind is a type. Within numbers and within times, each converts by itself to those after it.
type kind int

const (
	opaqueKind  kind = iota // only tested for NULL or passed on
	unknownKind             // a string or NULL, which takes the type of what it meets
	boolKind
	int2Kind
	int4Kind
	int8Kind
	numericKind
	float4Kind
	float8Kind
	textKind
	varcharKind
	charKind
	citextKind
	dateKind
	timestampKind
	timestamptzKind
	uuidKind
	enumKind
)

func (k kind) isInteger() bool { return int2Kind <= k && k <= int8Kind }
func (k kind) isFloat() bool   { return k == float4Kind || k == float8Kind }
func (k kind) isNumber() bool  { return int2Kind <= k && k <= float8Kind }
func (k kind) isString() bool  { return textKind <= k && k <= citextKind }
func (k kind) isTime() bool    { return dateKind <= k && k <= timestamptzKind }

// spellings has each built-in type's names, the usual one first.
var spellings = map[kind][]string{
	boolKind: {"boolean", "bool"}, int2Kind: {"smallint", "int2"}, int4Kind: {"integer", "int", "int4"}, int8Kind: {"bigint", "int8"},
	numericKind: {"numeric", "decimal"}, float4Kind: {"real", "float4"}, float8Kind: {"double precision", "float8", "float"},
	textKind: {"text"}, varcharKind: {"character varying", "varchar"}, charKind: {"bpchar", "character", "char"},
	dateKind: {"date"}, timestampKind: {"timestamp without time zone", "timestamp"},
	timestamptzKind: {"timestamp with time zone", "timestamptz"}, uuidKind: {"uuid"},
}

// collation is what is known of how text is ordered and cased.
type collation int

const (
	defaultCollation collation = iota // the database's: Unicode's cases, in an unknown order
	byteCollation                     // "C": ASCII's cases, in the order of bytes
	otherCollation
)

// Type is what an expression knows of a column's type.
type Type struct {
	kind      kind
	name      string // where the kind does not tell it
	labels    []string
	composite bool
	collation collation
}

func (t Type) String() string {
	switch {
	case t.name != "":
		return t.name
	case t.kind == unknownKind:
		return "a literal"
	}
	return spellings[t.kind][0]
}

// Labels returns those of an enum.
func (t Type) Labels() (labels []string, isEnum bool) { return t.labels, t.kind == enumKind }

var modifier = regexp.MustCompile(` ?\([-\d, ]*\)`)

// Named returns the type with that name in SQL. It is opaque unless it is built in.
func Named(name string) Type {
	plain := strings.ToLower(modifier.ReplaceAllString(name, ""))
	for kind, names := range spellings {
		if slices.Contains(names, plain) {
			return Type{kind: kind}
		}
	}
	return Type{name: name}
}

// TypeOf returns a column's type, given the objects that its table needs.
func TypeOf(column lcr.Column, needs []lcr.Object) Type {
	name, domains := Base(column.Type, needs)
	t, collated := Named(name), column.Collation
	if enum := find(name, lcr.ObjectEnum, needs); enum != nil {
		t.kind, t.labels = enumKind, enum.Labels
	}
	t.composite = find(name, lcr.ObjectComposite, needs) != nil || find(name, lcr.ObjectTable, needs) != nil
	if strings.HasSuffix(name, ".citext") {
		t.kind = citextKind
	}
	for _, domain := range domains {
		if match := domainCollation.FindStringSubmatch(strings.Join(domain.Statements, "")); match != nil && collated == "" {
			collated = match[1]
		}
	}
	switch custom := find(collated, lcr.ObjectCollation, needs); {
	case collated == "":
	case t.kind == citextKind: // It folds cases by the database's collation, but compares by the column's.
		return Type{name: name + " COLLATE " + collated}
	case collated == `"C"` || collated == `"POSIX"`:
		t.collation = byteCollation
	case custom != nil && !strings.Contains(strings.Join(custom.Statements, ""), "deterministic = true"):
		return Type{name: name + " COLLATE " + collated} // Even equality is the collation's affair.
	default:
		t.collation = otherCollation
	}
	return t
}

var domainCollation = regexp.MustCompile(` COLLATE ((?:"[^"]*"|[^\s"])+)`)

// Base returns the type that lies under a domain, and the domains on the way. Any other type is its own.
func Base(name string, needs []lcr.Object) (base string, domains []*lcr.Object) {
	for range needs {
		domain := find(name, lcr.ObjectDomain, needs)
		if domain == nil {
			break
		}
		name, domains = domain.Base, append(domains, domain)
	}
	return name, domains
}

func find(name string, kind lcr.ObjectKind, needs []lcr.Object) *lcr.Object {
	bare := func(name string) string { return strings.ReplaceAll(name, `"`, "") }
	for i := range needs {
		if o := &needs[i]; o.Kind == kind && bare(o.Schema+"."+o.Name) == bare(name) {
			return o
		}
	}
	return nil
}

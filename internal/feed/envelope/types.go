package envelope

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/millrace-db/millrace/internal/expr"
	"github.com/millrace-db/millrace/internal/lcr"
)

// datum is a typed value. Its type's wire says which fields count.
type datum struct {
	number int64 // also a boolean
	float  float64
	bytes  []byte
}

// fit is how well a datum stands for the text that it was parsed from.
type fit int

const (
	exactly fit = iota // printing it gives the text back, if that was canonical
	nearly
	notAtAll // the field is null
)

// scratch holds the bytes of the last datum, so that parsing allocates nothing.
type scratch struct {
	bytes, word []byte
	limbs       []uint64
}

// valueType is how the values of one SQL type appear in a record.
type valueType struct {
	schema
	parse func(text []byte, s *scratch) (datum, fit)
	print func(dst []byte, d datum) []byte
	// part returns a field of a struct, or false for null. To be printed, the fields are read into one datum.
	part func(d datum, field int) (datum, bool)
	// element replaces parse and print for an array.
	element *valueType
	// inKey replaces a type that fits some values only nearly: two rows must never share a key.
	inKey *valueType
}

const debezium = "io.debezium."

func textType(name string) *valueType {
	return &valueType{
		schema: schema{wire: wireString, name: name},
		parse:  func(text []byte, _ *scratch) (datum, fit) { return datum{bytes: text}, exactly },
		print:  func(dst []byte, d datum) []byte { return append(dst, d.bytes...) },
	}
}

func (t *valueType) withTextKey() *valueType {
	t.inKey = textType("")
	return t
}

func (t *valueType) forKey() *valueType {
	if t.inKey != nil {
		return t.inKey
	}
	return t
}

// reprint returns what a decoder makes of a text, or nil if that is null.
func (t *valueType) reprint(text []byte, s *scratch) []byte {
	if t.element == nil {
		if d, fits := t.parse(text, s); fits != notAtAll {
			return t.print([]byte{}, d)
		}
		return nil
	}
	var items [][]byte
	for list, _ := elements(text); len(list) > 0; {
		var null bool
		if text, null, list = nextElement(list, new([]byte)); null {
			items = append(items, nil)
		} else {
			items = append(items, t.element.reprint(text, s))
		}
	}
	return printArray(items)
}

// otherDelimiter matches the types whose arrays have no commas between their items: box, and two of PostGIS.
var otherDelimiter = regexp.MustCompile(`^box$|(^|\.)geo(metry|graphy)(\(|$)`)

// typeOf returns the type of a column, and its name in SQL with every domain replaced by its base.
func typeOf(sqlType string, needs []lcr.Object, decimals Decimals) (*valueType, string) {
	sqlType, _ = expr.Base(sqlType, needs)
	if name, isArray := strings.CutSuffix(sqlType, "[]"); isArray {
		element, name := typeOf(name, needs, decimals)
		if element.element != nil || otherDelimiter.MatchString(name) {
			return textType(""), name + "[]"
		}
		return arrayType(element), name + "[]"
	}
	if labels, isEnum := expr.TypeOf(lcr.Column{Type: sqlType}, needs).Labels(); isEnum {
		t := textType(debezium + "data.Enum").withTextKey() // A new label must not change the keys.
		t.parameters = map[string]string{"allowed": strings.Join(labels, ",")}
		return t, sqlType
	}
	return builtIn(sqlType, decimals), sqlType
}

var typeModifier = regexp.MustCompile(` ?\((\d+)(?:, ?(-?\d+))?\)`)

// builtIn follows Debezium's PostgreSQL connector. A type that it does not list is its text.
func builtIn(sqlType string, decimals Decimals) *valueType {
	precision, scale := -1, 0
	if match := typeModifier.FindStringSubmatch(sqlType); match != nil {
		precision, _ = strconv.Atoi(match[1])
		scale, _ = strconv.Atoi(match[2])
	}
	name := expr.Named(typeModifier.ReplaceAllString(sqlType, "")).String()
	switch name {
	case "boolean":
		return booleanType('t', 'f')
	case "smallint":
		return integerType(wireInt16, 16)
	case "integer":
		return integerType(wireInt32, 32)
	case "bigint", "oid":
		return integerType(wireInt64, 64)
	case "real":
		return floatType(wireFloat32, 32)
	case "double precision":
		return floatType(wireFloat64, 64)
	case "numeric":
		return numericType(precision, scale, decimals)
	case "money":
		return moneyType(decimals)
	case "bytea":
		return byteaType()
	case "bit":
		return bitType(precision)
	case "varbit", "bit varying":
		return varyingBitType(precision)
	case "point":
		return pointType()
	case "date":
		return dateType()
	case "time", "time without time zone":
		return timeType(precision)
	case "timestamp without time zone":
		return timestampType(precision)
	case "timestamp with time zone":
		return zonedTimestampType(precision)
	case "timetz", "time with time zone":
		return zonedTimeType()
	case "uuid":
		return textType(debezium + "data.Uuid")
	case "json", "jsonb":
		return textType(debezium + "data.Json")
	case "xml":
		return textType(debezium + "data.Xml")
	}
	switch {
	case name == "interval" || strings.HasPrefix(name, "interval "):
		return intervalType()
	case strings.HasSuffix(name, ".hstore"):
		return hstoreType()
	case strings.HasSuffix(name, ".ltree"):
		return textType(debezium + "data.Ltree")
	}
	return textType("")
}

package envelope

import (
	"encoding/json"
	"maps"
	"strings"
)

// wire is one of the types that both Kafka Connect and Avro have.
type wire int

const (
	wireBoolean wire = iota
	wireInt16
	wireInt32
	wireInt64
	wireFloat32
	wireFloat64
	wireString
	wireBytes
	wireArray
	wireMap
	wireStruct
)

var wireNames = [...]struct{ connect, avro string }{
	wireBoolean: {"boolean", "boolean"}, wireInt16: {"int16", "int"}, wireInt32: {"int32", "int"}, wireInt64: {"int64", "long"},
	wireFloat32: {"float", "float"}, wireFloat64: {"double", "double"}, wireString: {"string", "string"}, wireBytes: {"bytes", "bytes"},
	wireArray: {"array", "array"}, wireMap: {"map", "map"}, wireStruct: {"struct", "record"},
}

type object = map[string]any

// schema is a schema of Kafka Connect. Its Avro form is what Confluent's converter would make of it.
type schema struct {
	wire       wire
	optional   bool
	name       string
	parameters map[string]string
	items      *schema // of an array, or the values of a map
	fields     []member
	avro       object // attributes that only the Avro form has
}

// member is a field of a struct.
type member struct {
	name string
	schema
	notes object // attributes of the field in Avro
}

func (s schema) orNull() schema {
	s.optional = true
	return s
}

// isLogical tells the types that Connect gives a version from the records of the envelope.
func (s schema) isLogical() bool {
	return s.name != "" && (s.wire != wireStruct || strings.HasPrefix(s.name, debezium+"data."))
}

func (s schema) connectForm() object {
	form := object{"type": wireNames[s.wire].connect, "optional": s.optional}
	if s.name != "" {
		form["name"] = s.name
	}
	if s.isLogical() {
		form["version"] = 1
	}
	if s.parameters != nil {
		form["parameters"] = s.parameters
	}
	switch s.wire {
	case wireArray:
		form["items"] = s.items.connectForm()
	case wireMap:
		form["keys"], form["values"] = schema{wire: wireString}.connectForm(), s.items.connectForm()
	case wireStruct:
		fields := make([]object, len(s.fields))
		for i, field := range s.fields {
			fields[i] = field.connectForm()
			fields[i]["field"] = field.name
		}
		form["fields"] = fields
	}
	return form
}

// avroForm writes out each record once, and adds its name to defined.
func (s schema) avroForm(defined map[string]bool) any {
	if s.optional {
		s.optional = false
		return []any{"null", s.avroForm(defined)}
	}
	if defined[s.name] {
		return s.name
	}
	form := object{"type": wireNames[s.wire].avro}
	if s.name != "" {
		form["connect.name"] = s.name
	}
	if s.isLogical() {
		form["connect.version"] = 1
	}
	if s.parameters != nil {
		form["connect.parameters"] = s.parameters
	}
	switch s.wire {
	case wireInt16:
		form["connect.type"] = "int16"
	case wireArray:
		form["items"] = s.items.avroForm(defined)
	case wireMap:
		form["values"] = s.items.avroForm(defined)
	case wireStruct:
		defined[s.name] = true
		dot := strings.LastIndexByte(s.name, '.')
		form["namespace"], form["name"], form["fields"] = s.name[:dot], s.name[dot+1:], avroFields(s.fields, defined)
	}
	if maps.Copy(form, s.avro); len(form) == 1 {
		return form["type"]
	}
	return form
}

func avroFields(members []member, defined map[string]bool) []object {
	fields := make([]object, len(members))
	for i, m := range members {
		fields[i] = object{"name": m.name, "type": m.avroForm(defined)}
		if m.optional {
			fields[i]["default"] = nil
		}
		maps.Copy(fields[i], m.notes)
	}
	return fields
}

func (s schema) avroText() string { return string(marshal(s.avroForm(map[string]bool{}))) }

func marshal(form any) []byte {
	text, _ := json.Marshal(form) // A form has only maps, slices, strings, booleans and integers.
	return text
}

package envelope

import (
	"encoding/json"
	"flag"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the sample records that the examples read")

// The examples in every language read these records, so they also pin the format.
func TestSampleRecords(t *testing.T) {
	const path = "../../../examples/samples/orders.json"
	type message struct {
		Note    string `json:"note"`
		Key     []byte `json:"key"`
		Value   []byte `json:"value"`
		Aborted bool   `json:"aborted,omitempty"`
	}
	var topic history
	var records []message
	version := func(columns ...string) func(note string, event *Event) {
		table := tableOf(append([]string{"id", "integer", "customer", "text", "total", "numeric(12,2)"}, columns...)...)
		table.Name.Table = "orders"
		v := topic.add(t, table, Options{})
		return func(note string, event *Event) {
			event.Position.Place = uint64(len(records) + 1)
			if event.Op != Delete {
				records = append(records, message{Note: note, Key: v.encodeKey(event.After), Value: v.encode(event)})
				return
			}
			key := v.encodeKey(event.Before)
			records = append(records, message{Note: note, Key: key, Value: v.encode(event)}, message{Note: "its tombstone", Key: key})
		}
	}
	add := version()
	add("a loaded row", eventOf(Read, nil, rowOf("1", "Zoë", "12.50")))
	add("a total that no decimal holds", eventOf(Read, nil, rowOf("2", "Bo", "NaN")))
	add("a row that will go", eventOf(Create, nil, rowOf("3", null, "-0.01")))
	add = version("due", "date")
	add("an update, in the schema with a new column", eventOf(Update, rowOf("2", "Bo", "NaN", null), rowOf("2", "Bob", "NaN", "2024-02-29")))
	add("a key changes: the delete", eventOf(Delete, rowOf("3", null, "-0.01", null), nil))
	add("and the create, with a date that Python does not have", eventOf(Create, nil, rowOf("4", null, "-0.01", "infinity")))
	add("written before a crash, and never committed", eventOf(Create, nil, rowOf("5", "nobody", "0.00", null)))
	records[len(records)-1].Aborted = true

	text, err := json.MarshalIndent(object{"records": records, "schemas": topic}, "", "  ")
	must(t, err)
	if text = append(text, '\n'); *update {
		must(t, os.WriteFile(path, text, 0o644))
	}
	if pinned, err := os.ReadFile(path); err != nil || string(pinned) != string(text) {
		t.Errorf("%s is out of date (%v): if the format is meant to change, raise its version and run this test with -update", path, err)
	}
}

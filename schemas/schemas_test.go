package schemas

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
)

const pinned = "testdata/fingerprints.txt"

var update = flag.Bool("update", false, "rewrite "+pinned)

func fingerprint(file string) (record string, rabin uint64, err error) {
	var declared struct{ Name string }
	text, _ := files.ReadFile(file)
	if err := json.Unmarshal(text, &declared); err != nil {
		return "", 0, err
	}
	if strings.Contains(string(text), `"namespace"`) {
		return "", 0, errors.New("write full names: with a nested namespace, goavro's fingerprint is not the one that other libraries compute")
	}
	record = strings.TrimPrefix(declared.Name, namespace)
	schema, err := Resolve(record)
	if err != nil {
		return "", 0, err
	}
	codec, err := goavro.NewCodec(schema)
	if err != nil {
		return "", 0, err
	}
	return record, codec.Rabin, nil
}

func TestFingerprintsArePinned(t *testing.T) {
	var got strings.Builder
	names, _ := fs.Glob(files, "*.avsc")
	for _, name := range names {
		record, rabin, err := fingerprint(name)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		fmt.Fprintf(&got, "%016x %s\n", rabin, record)
	}
	if *update {
		if err := os.WriteFile(pinned, []byte(got.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(pinned)
	if err != nil {
		t.Fatal(err)
	}
	if got.String() != string(want) {
		t.Errorf("a format has changed, so records already in Kafka can no longer be read (see docs/records.md).\n"+
			"If that is meant, run: go test ./schemas -update\n\ngot:\n%s\npinned:\n%s", &got, want)
	}
}

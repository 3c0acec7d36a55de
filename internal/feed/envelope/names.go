package envelope

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf16"

	"github.com/zeebo/xxh3"

	"github.com/millrace-db/millrace/internal/lcr"
)

const longestTopic = 249

var looksEscaped = regexp.MustCompile(`^_u[0-9a-f]{4}`)

// Topic returns <prefix>.<schema>.<table>, escaped so that no two tables share it.
func Topic(prefix string, name lcr.Name) string {
	topic := prefix + "." + escape(name.Schema, fitsTopic) + "." + escape(name.Table, fitsTopic)
	if len(topic) > longestTopic {
		return withHash(topic)
	}
	return topic
}

// SpareTopic is for a table whose Topic Kafka refuses because another differs from it only in dots and
// underscores, as a_b.c does from a.b_c.
func SpareTopic(prefix string, name lcr.Name) string { return withHash(Topic(prefix, name)) }

func withHash(topic string) string {
	// No escaped name ends like this, since _u0000 would be a NUL.
	suffix := fmt.Sprintf("_u0000%016x", xxh3.HashString(topic))
	return topic[:min(len(topic), longestTopic-len(suffix))] + suffix
}

// namespace is that of a table's Key, Value and Envelope.
func namespace(prefix string, name lcr.Name) string {
	parts := append(strings.Split(prefix, "."), name.Schema, name.Table)
	for i, part := range parts {
		parts[i] = avroName(part)
	}
	return strings.Join(parts, ".")
}

func avroName(name string) string {
	if name == "" {
		return "_u0000"
	}
	return escape(name, fitsAvro)
}

func fitsAvro(at int, r rune) bool {
	return r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || at > 0 && '0' <= r && r <= '9'
}

func fitsTopic(_ int, r rune) bool { return r == '-' || fitsAvro(1, r) }

// escape writes what does not fit as _uXXXX, like Debezium's avro_unicode mode. Unlike that, it
// leaves an underscore alone unless it would read as an escape.
func escape(name string, fits func(at int, r rune) bool) string {
	var out strings.Builder
	for at, r := range name {
		if fits(at, r) && (r != '_' || !looksEscaped.MatchString(name[at:])) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, "_u%04x", unit)
		}
	}
	return out.String()
}

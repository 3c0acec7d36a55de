package envelope

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"time"
)

const (
	clockLayout     = "15:04:05.999999"
	timestampLayout = time.DateOnly + " " + clockLayout
)

// Debezium's numbers for the infinite timestamps, in any unit.
const (
	infiniteFuture = 9223372036825200000
	infinitePast   = -9223372036832400000
)

// withWholeKey gives keys the plain number, which no consumer turns into a date, so it needs no clamping.
func (t *valueType) withWholeKey(parse func(text []byte) (int64, bool)) *valueType {
	t.inKey = &valueType{schema: schema{wire: t.wire, name: t.name}, parse: func(text []byte, _ *scratch) (datum, fit) {
		if n, ok := parse(text); ok {
			return datum{number: n}, exactly
		}
		return datum{}, notAtAll
	}}
	return t
}

// momentType counts units since 1970.
func momentType(s schema, unit int64, layout string) *valueType {
	return &valueType{
		schema: s,
		parse: func(text []byte, _ *scratch) (datum, fit) {
			m, ok := parseMoment(text)
			if !ok {
				return datum{}, notAtAll
			}
			micros, fits := m.clamped()
			return inUnits(micros, unit, fits)
		},
		print: func(dst []byte, d datum) []byte { return appendMoment(dst, d.number*unit, layout) },
	}
}

func inUnits(micros, unit int64, fits fit) (datum, fit) {
	if micros%unit != 0 {
		fits = nearly
	}
	return datum{number: micros / unit}, fits
}

// connectsOwn is for the Avro types that Confluent's converter knows, and on which it refuses any other name.
func connectsOwn(logicalType, name string) object {
	return object{"logicalType": logicalType, "connect.name": "org.apache.kafka.connect.data." + name}
}

func dateType() *valueType {
	s := schema{wire: wireInt32, name: debezium + "time.Date", avro: connectsOwn("date", "Date")}
	return momentType(s, day, time.DateOnly).withWholeKey(func(text []byte) (int64, bool) {
		m, ok := parseMoment(text)
		return m.days + m.infinite*math.MaxInt32, ok
	})
}

func inMilliseconds(precision int) bool { return 0 <= precision && precision <= 3 }

func timestampType(precision int) *valueType {
	s, unit := schema{wire: wireInt64, name: debezium + "time.MicroTimestamp", avro: object{"logicalType": "local-timestamp-micros"}}, int64(1)
	if inMilliseconds(precision) {
		s.name, s.avro, unit = debezium+"time.Timestamp", object{"logicalType": "local-timestamp-millis"}, millisecond
	}
	return momentType(s, unit, timestampLayout).withWholeKey(func(text []byte) (int64, bool) {
		// PostgreSQL's last 30 years overflow, so they move to a time before its first.
		const overflowing, shift = infiniteFuture / day, 150_000_000
		m, ok := parseMoment(text)
		switch {
		case m.infinite > 0:
			return infiniteFuture, true
		case m.infinite < 0:
			return infinitePast, true
		case m.days >= overflowing:
			m.days -= shift
		}
		return (m.days*day + m.micros) / unit, ok
	})
}

func parseClock(text []byte) (int64, bool) {
	t := timeText{rest: text}
	micros := t.clock()
	return micros, t.complete()
}

func timeType(precision int) *valueType {
	s, unit := schema{wire: wireInt64, name: debezium + "time.MicroTime", avro: object{"logicalType": "time-micros"}}, int64(1)
	if inMilliseconds(precision) {
		s, unit = schema{wire: wireInt32, name: debezium + "time.Time", avro: connectsOwn("time-millis", "Time")}, millisecond
	}
	t := &valueType{
		schema: s,
		parse: func(text []byte, _ *scratch) (datum, fit) {
			switch micros, ok := parseClock(text); {
			case !ok:
				return datum{}, notAtAll
			case micros >= day:
				return inUnits(day-1, unit, nearly)
			default:
				return inUnits(micros, unit, exactly)
			}
		},
		print: func(dst []byte, d datum) []byte { return appendMoment(dst, d.number*unit, clockLayout) },
	}
	return t.withWholeKey(func(text []byte) (int64, bool) {
		micros, ok := parseClock(text)
		return micros / unit, ok
	})
}

// zonedType is a string in ISO 8601 and UTC. A key that this does not fit is the source's text, which has no Z.
func zonedType(name string, parse func(text []byte, s *scratch) (datum, fit)) *valueType {
	t := &valueType{schema: schema{wire: wireString, name: debezium + name}, parse: parse, print: func(dst []byte, d datum) []byte {
		text := bytes.TrimSuffix(bytes.Replace(d.bytes, []byte("T"), []byte(" "), 1), []byte("Z"))
		if bytes.ContainsRune(text, '.') {
			text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
		}
		return append(append(dst, text...), "+00"...)
	}}
	t.inKey = &valueType{schema: t.schema, parse: func(text []byte, s *scratch) (datum, fit) {
		if d, fits := parse(text, s); fits == exactly {
			return d, exactly
		}
		return datum{bytes: text}, exactly
	}}
	return t
}

func zonedTimestampType(precision int) *valueType {
	const date, wholeSeconds = len(time.DateOnly), len(time.DateTime)
	if precision < 0 || precision > 6 {
		precision = 6
	}
	pattern := strings.TrimSuffix("2006-01-02T15:04:05."+strings.Repeat("0", precision), ".") + "Z"
	return zonedType("time.ZonedTimestamp", func(text []byte, s *scratch) (datum, fit) {
		// Within the years 1 to 9999 the two notations have their digits in the same places.
		if local, isUTC := bytes.CutSuffix(text, []byte("+00")); isUTC && wholeSeconds <= len(local) && len(local) < len(pattern) && local[date] == ' ' {
			s.bytes = append(append(s.bytes[:0], local...), pattern[len(local):]...)
			s.bytes[date] = 'T'
			return datum{bytes: s.bytes}, exactly
		}
		m, ok := parseMoment(text)
		if !ok {
			return datum{}, notAtAll
		}
		micros, _ := m.clamped()
		s.bytes = appendMoment(s.bytes[:0], micros, pattern)
		return datum{bytes: s.bytes}, nearly
	})
}

func zonedTimeType() *valueType {
	return zonedType("time.ZonedTime", func(text []byte, s *scratch) (datum, fit) {
		t := timeText{rest: text}
		micros, offset, fits := t.clock(), t.offset(), exactly
		if !t.complete() {
			return datum{}, notAtAll
		}
		if offset != 0 || micros >= day {
			fits = nearly
		}
		s.bytes = append(appendMoment(s.bytes[:0], min(micros, day-1)-offset, clockLayout), 'Z')
		return datum{bytes: s.bytes}, fits
	})
}

// intervalType is a number of microseconds. Days and months have no fixed length, so they fit only nearly.
func intervalType() *valueType {
	t := &valueType{schema: schema{wire: wireInt64, name: debezium + "time.MicroDuration"}, parse: parseInterval, print: appendDuration}
	return t.withTextKey()
}

func parseInterval(text []byte, _ *scratch) (datum, fit) {
	const year = 365*day + day/4
	// The sum may overflow on the way, and is right if its estimate is in range.
	sum, estimate, fits := int64(0), 0.0, exactly
	add := func(n, unit int64) { sum, estimate = sum+n*unit, estimate+float64(n)*float64(unit) }
	for t := (timeText{rest: text}); len(t.rest) > 0; t.skip(" ") {
		sign := t.sign()
		switch n := sign * t.number(); {
		case t.skip(" year"):
			add(n, year)
			fits = nearly
		case t.skip(" mon"):
			add(n, year/12)
			fits = nearly
		case t.skip(" day"):
			add(n, day)
			fits = nearly
		default:
			add(n, hour)
			add(sign, t.afterHours())
		}
		if t.skip("s"); t.bad {
			return datum{}, notAtAll
		}
	}
	if math.Abs(estimate) > math.MaxInt64-float64(day) {
		return datum{}, notAtAll
	}
	return datum{number: sum}, fits
}

func appendDuration(dst []byte, d datum) []byte {
	micros := d.number
	if micros < 0 {
		dst, micros = append(dst, '-'), -micros
	}
	return appendMoment(fmt.Appendf(dst, "%02d", micros/hour), micros%hour, ":04:05.999999")
}

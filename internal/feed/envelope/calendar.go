package envelope

import (
	"bytes"
	"time"
)

// Lengths of time, in microseconds.
const (
	millisecond = int64(1000)
	second      = 1000 * millisecond
	minute      = 60 * second
	hour        = 60 * minute
	day         = 24 * hour
)

// The days of 0001-01-01 and 9999-12-31, outside which Python and most SQL engines have no dates.
const (
	firstDay = -719162
	lastDay  = 2932896
)

// timeText reads PostgreSQL's ISO notation. After the first fault it stays bad.
type timeText struct {
	rest []byte
	bad  bool
}

func (t *timeText) skip(prefix string) bool {
	if len(t.rest) < len(prefix) || string(t.rest[:len(prefix)]) != prefix {
		return false
	}
	t.rest = t.rest[len(prefix):]
	return true
}

// digits reads a number, with the power of ten above it.
func (t *timeText) digits() (n, weight int64) {
	length := 0
	for weight = 1; length < len(t.rest) && t.rest[length]-'0' <= 9; length++ {
		n, weight = n*10+int64(t.rest[length]-'0'), weight*10
	}
	if t.rest = t.rest[length:]; length == 0 || length > 18 {
		t.bad = true
		return 0, 1
	}
	return n, weight
}

func (t *timeText) number() int64 {
	n, _ := t.digits()
	return n
}

func (t *timeText) numberAfter(separator string) int64 {
	t.bad = !t.skip(separator) || t.bad
	return t.number()
}

// sign reads an optional sign, as 1 or -1.
func (t *timeText) sign() int64 {
	if t.skip("-") {
		return -1
	}
	t.skip("+")
	return 1
}

// afterHours reads :MM:SS and any fraction.
func (t *timeText) afterHours() int64 {
	micros := t.numberAfter(":")*minute + t.numberAfter(":")*second
	if t.skip(".") {
		fraction, weight := t.digits()
		t.bad = t.bad || weight > second
		micros += fraction * (second / weight)
	}
	return micros
}

func (t *timeText) clock() int64 { return t.number()*hour + t.afterHours() }

func (t *timeText) offset() int64 {
	sign := t.sign()
	micros := t.number() * hour
	for unit := minute; unit >= second && t.skip(":"); unit /= 60 {
		micros += t.number() * unit
	}
	return sign * micros
}

func (t *timeText) complete() bool { return !t.bad && len(t.rest) == 0 }

// moment is a date or a timestamp, whose range exceeds an int64 of microseconds.
type moment struct {
	days, micros int64
	infinite     int64 // 1 or -1
}

// parseMoment reads a date, with any time of day and offset.
func parseMoment(text []byte) (m moment, ok bool) {
	switch string(text) {
	case "infinity":
		return moment{infinite: 1}, true
	case "-infinity":
		return moment{infinite: -1}, true
	}
	text, beforeChrist := bytes.CutSuffix(text, []byte(" BC"))
	t := timeText{rest: text}
	year, month, dayOfMonth := t.number(), t.numberAfter("-"), t.numberAfter("-")
	if beforeChrist {
		year = 1 - year
	}
	if t.skip(" ") {
		if m.micros = t.clock(); len(t.rest) > 0 {
			m.micros -= t.offset()
		}
	}
	m.days = time.Date(int(year), time.Month(month), int(dayOfMonth), 0, 0, 0, 0, time.UTC).Unix() / (day / second)
	return m, t.complete()
}

// clamped returns the nearest microsecond of the years 1 to 9999.
func (m moment) clamped() (int64, fit) {
	switch {
	case m.infinite > 0 || m.days > lastDay:
		return (lastDay+1)*day - 1, nearly
	case m.infinite < 0 || m.days < firstDay:
		return firstDay * day, nearly
	}
	return m.days*day + m.micros, exactly
}

func appendMoment(dst []byte, micros int64, layout string) []byte {
	return time.UnixMicro(micros).UTC().AppendFormat(dst, layout)
}

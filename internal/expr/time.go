package expr

import (
	"bytes"
	"fmt"
	"math"
	"time"
)

// A date counts days and a timestamp microseconds, both since 2000 as in PostgreSQL, whose range needs that.
const (
	secondsPerDay = 86_400
	microsPerDay  = secondsPerDay * 1_000_000
	epochSeconds  = 946_684_800

	firstDay         = -2_451_545    // 4714-11-24 BC
	lastDay          = 2_145_031_948 // 5874897-12-31
	lastTimestampDay = 106_751_982   // 294276-12-31

	infinity         = math.MaxInt64
	negativeInfinity = math.MinInt64
)

func isInfinite(t int64) bool { return t == infinity || t == negativeInfinity }

// timeScanner reads the parts of an ISO time, and remembers whether one was amiss.
type timeScanner struct {
	rest  []byte
	amiss bool
}

func (s *timeScanner) accept(text string) bool {
	if len(s.rest) < len(text) || !bytes.EqualFold(s.rest[:len(text)], []byte(text)) {
		return false
	}
	s.rest = s.rest[len(text):]
	return true
}

// number reads a separator and then at least that many digits, which must not exceed most.
func (s *timeScanner) number(separator string, digits, most int) (n int) {
	s.amiss = !s.accept(separator) || s.amiss
	for ; len(s.rest) > 0 && '0' <= s.rest[0] && s.rest[0] <= '9' && n <= most; s.rest = s.rest[1:] {
		n, digits = n*10+int(s.rest[0]-'0'), digits-1
	}
	s.amiss = s.amiss || digits > 0 || n > most
	return n
}

func (s *timeScanner) clock(zoned bool) (micros int64) {
	seconds := s.number("", 2, 23)*3600 + s.number(":", 2, 59)*60
	if s.accept(":") {
		seconds += s.number("", 2, 59)
		if before := len(s.rest) - 1; s.accept(".") {
			micros = int64(s.number("", 1, 999_999))
			digits := before - len(s.rest)
			micros, s.amiss = micros*int64(math.Pow10(6-digits)), s.amiss || digits > 6
		}
	}
	switch {
	case !zoned || s.accept("z"):
	case s.accept("+"):
		seconds -= s.offset()
	case s.accept("-"):
		seconds += s.offset()
	}
	return int64(seconds)*1_000_000 + micros
}

func (s *timeScanner) offset() int {
	seconds := s.number("", 2, 15) * 3600
	if s.accept(":") {
		seconds += s.number("", 2, 59) * 60
	}
	return seconds
}

func parseTime(text []byte, k kind) (int64, bool) {
	switch string(text) {
	case "infinity":
		return infinity, true
	case "-infinity":
		return negativeInfinity, true
	}
	s := timeScanner{rest: text}
	year, month, day := s.number("", 4, 9_999_999), s.number("-", 2, 12), s.number("-", 2, 31)
	s.amiss = s.amiss || year == 0 || month == 0
	var micros int64
	if k != dateKind && len(s.rest) > len(" BC") && (s.accept(" ") || s.accept("t")) {
		micros = s.clock(k == timestamptzKind)
	}
	if s.accept(" bc") {
		year = 1 - year
	}
	midnight := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	days := (midnight.Unix() - epochSeconds) / secondsPerDay
	ok := !s.amiss && len(s.rest) == 0 && midnight.Day() == day && firstDay <= days && days <= lastDay
	if k == dateKind {
		return days, ok
	}
	return days*microsPerDay + micros, ok && days <= lastTimestampDay
}

func formatTime(t int64, k kind) []byte {
	switch t {
	case infinity:
		return []byte("infinity")
	case negativeInfinity:
		return []byte("-infinity")
	}
	at, layout := time.Unix(epochSeconds+t/1_000_000, t%1_000_000*1000), "-01-02 15:04:05.999999"
	switch k {
	case dateKind:
		at, layout = time.Unix(epochSeconds+t*secondsPerDay, 0), "-01-02"
	case timestamptzKind:
		layout += "-07"
	}
	year, era := at.UTC().Year(), ""
	if year <= 0 {
		year, era = 1-year, " BC"
	}
	return fmt.Appendf(nil, "%04d%s%s", year, at.UTC().Format(layout), era)
}

// midnight makes a timestamp of a date. One that is too late still lies between every timestamp and infinity.
func midnight(days int64) (micros int64, ok bool) {
	switch {
	case isInfinite(days):
		return days, true
	case days > lastTimestampDay:
		return infinity - 1, false
	}
	return days * microsPerDay, true
}

func dayOf(micros int64) int64 {
	switch {
	case isInfinite(micros):
		return micros
	case micros < 0:
		return (micros+1)/microsPerDay - 1
	}
	return micros / microsPerDay
}

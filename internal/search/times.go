package search

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/problem"
)

// Now returns the present in the form of Page.AsOf.
func Now() string { return time.Now().UTC().Format(time.RFC3339Nano) }

func cursorAt(serial string, asOf time.Time) string {
	return serial + "-" + strconv.FormatInt(asOf.UnixNano(), 36)
}

// Moment returns the time that the page is as of.
func (p Page) Moment() (time.Time, error) {
	serial, pinned, isPinned := strings.Cut(p.Cursor, "-")
	nanos, err := strconv.ParseInt(pinned, 36, 64)
	switch {
	case p.Cursor != "" && (!event.ValidSerial(serial) || isPinned && err != nil):
		return time.Time{}, problem.BadRequest("cursor: use the value of next from the page before")
	case isPinned && p.AsOf == "":
		return time.Unix(0, nanos).UTC(), nil
	}
	at, err := time.Parse(time.RFC3339, cmp.Or(p.AsOf, Now()))
	if err != nil {
		return at, problem.BadRequest("as_of: %q is not a time such as 2030-01-31T09:00:00Z", p.AsOf)
	}
	return at, nil
}

// Period returns the times that Since and Until stand for. One that is not set is zero.
func (f Filter) Period(now time.Time) (since, until time.Time, err error) {
	if since, err = parseTime("since", f.Since, now); err == nil {
		until, err = parseTime("until", f.Until, now)
	}
	return since, until, err
}

// bounds returns the serials that the page lies between, or "" for an open end.
func (p Page) bounds(now time.Time) (from, before string, _ error) {
	since, until, err := p.Period(now)
	if p.Since != "" {
		from = event.FirstSerial(since)
	}
	if before, _, _ = strings.Cut(p.Cursor, "-"); p.Until != "" {
		before = min(cmp.Or(before, "~"), event.FirstSerial(until))
	}
	return from, before, err
}

var days = regexp.MustCompile(`^(\d{1,5})d(.*)$`)

// ParseDuration also reads days, as in 7d.
func ParseDuration(text string) (time.Duration, error) {
	if m := days.FindStringSubmatch(text); m != nil {
		n, _ := strconv.Atoi(m[1]) // the pattern has checked it
		text = strconv.Itoa(24*n) + "h" + m[2]
	}
	return time.ParseDuration(text)
}

// parseTime reads "now", a duration before now such as 7d or 90m, a time in RFC 3339, or a date with or without a clock time, in UTC.
func parseTime(name, given string, now time.Time) (time.Time, error) {
	text := strings.TrimSpace(given)
	if given == "" {
		return time.Time{}, nil
	}
	if strings.EqualFold(text, "now") {
		return now, nil
	}
	if ago, err := ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	if at, err := time.Parse(time.RFC3339, InZone(strings.TrimSuffix(text, " UTC"), time.UTC)); err == nil {
		return at, nil
	}
	return time.Time{}, problem.BadRequest("%s: %q is not a time: write now, a duration before now such as 30m or 7d, 2030-01-31, 2030-01-31 09:00 or 2030-01-31T09:00:00+01:00", name, given)
}

// InZone returns a date or a time that names no zone in RFC 3339, and any other text as it is. A date is its day's start.
func InZone(text string, zone *time.Location) string {
	for _, layout := range []string{time.DateOnly, "2006-01-02 15:04", time.DateTime} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, "T", " ", 1), zone); err == nil {
			return at.Format(time.RFC3339)
		}
	}
	return text
}

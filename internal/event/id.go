package event

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"regexp"
	"strings"
	"time"

	"github.com/hookguard/hookguard/idempotency"
)

// ID is a route's name, an underscore and a serial. It names its route so that
// an event is found without an index that spans routes, and so Redis shards.
type ID string

// SerialLen is the length of a serial: 48 bits of Unix milliseconds and 52
// random bits in base 32. Serials sort by time.
const SerialLen = 20

const serialDigits = "0123456789abcdefghjkmnpqrstvwxyz"

var (
	serialEncoding = base32.NewEncoding(serialDigits).WithPadding(base32.NoPadding)
	routePattern   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)
	serialPattern  = regexp.MustCompile(`^[0-9a-z]{20}$`)
)

// ValidRoute reports whether name can be part of an id, a URL and a Redis key.
func ValidRoute(name string) bool { return routePattern.MatchString(name) }

// ValidSerial reports whether text has the form of a serial.
func ValidSerial(text string) bool { return serialPattern.MatchString(text) }

// NewID returns a fresh id for an event that arrived at the given time.
func NewID(route string, at time.Time) ID {
	var random [7]byte
	_, _ = rand.Read(random[:]) // never fails
	return JoinID(route, serial(at, random))
}

// serialTime returns when a serial was made, or the Unix epoch if it is malformed.
func serialTime(serial string) time.Time {
	raw, err := serialEncoding.DecodeString(serial)
	if err != nil || len(raw) < 8 {
		return time.Unix(0, 0).UTC()
	}
	return time.UnixMilli(int64(binary.BigEndian.Uint64(raw) >> 16)).UTC()
}

// FirstSerial returns the lowest serial of the given time.
func FirstSerial(at time.Time) string { return serial(at, [7]byte{}) }

// SerialOf returns a serial of the given time that is the same for the same name.
func SerialOf(at time.Time, name string) string {
	sum := idempotency.Sum(name)
	return serial(at, [7]byte(sum[:7]))
}

func serial(at time.Time, random [7]byte) string {
	var raw [13]byte
	binary.BigEndian.PutUint64(raw[:], uint64(max(at.UnixMilli(), 0))<<16)
	copy(raw[6:], random[:])
	return serialEncoding.EncodeToString(raw[:])[:SerialLen]
}

// Plus returns the id on the given route whose serial is n past this one's. The events of one request get such ids, so that they list in order.
func (id ID) Plus(route string, n int) ID {
	digits := []byte(id.Serial())
	for i := len(digits) - 1; i >= 0 && n > 0; i-- {
		n += strings.IndexByte(serialDigits, digits[i])
		digits[i], n = serialDigits[n%len(serialDigits)], n/len(serialDigits)
	}
	return JoinID(route, string(digits))
}

// JoinID builds an id from its halves.
func JoinID(route, serial string) ID { return ID(route + "_" + serial) }

// ParseID reports whether text has the form of an id.
func ParseID(text string) (ID, bool) {
	cut := len(text) - SerialLen - 1
	if cut < 1 || text[cut] != '_' {
		return "", false
	}
	return ID(text), ValidRoute(text[:cut]) && ValidSerial(text[cut+1:])
}

// Route returns the name of the event's route.
func (id ID) Route() string { return string(id[:len(id)-SerialLen-1]) }

// Serial returns the part that tells the event from others of its route.
func (id ID) Serial() string { return string(id[len(id)-SerialLen:]) }

// NewToken returns a fresh token for one change of an event.
func NewToken() string { return rand.Text()[:16] }

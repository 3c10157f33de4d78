package event

import (
	"encoding/binary"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/retrypolicy"
)

// The records here are stored formats. They are binary because JSON would
// mangle a header or key that isn't UTF-8. Add fields only at the end.

// ErrCorrupt means a stored record can't be read.
var ErrCorrupt = errors.New("a stored record is corrupt")

// Encode returns the envelope's stored form.
func (e *Envelope) Encode() []byte {
	r := &e.Request
	w := make(writer, 0, 512).time(e.ReceivedAt).text(e.Key).digest(e.Fingerprint).digest(e.Sender).digest(e.Path)
	w = w.text(r.Method).text(r.Host).text(r.URI).text(r.Proto).text(r.RemoteAddr).flag(r.TLS).header(r.Header).texts(e.SecretFields).number(e.BodySum).digest(e.Content)
	if o := e.Original; o != nil {
		w = w.text(o.Request.URI).header(o.Request.Header).flag(o.BodyReplaced).text(o.Body)
	}
	return w
}

// DecodeEnvelope reads what Envelope.Encode wrote.
func DecodeEnvelope(data string) (Envelope, error) {
	r := reader{data: data}
	e := Envelope{
		ReceivedAt: r.time(), Key: r.text(), Fingerprint: r.digest(), Sender: r.digest(), Path: r.digest(),
		Request: Request{
			Method: r.text(), Host: r.text(), URI: r.text(), Proto: r.text(), RemoteAddr: r.text(),
			TLS: r.flag(), Header: r.header(),
		},
		SecretFields: r.texts(),
	}
	// Earlier releases end before either.
	if r.data != "" {
		e.BodySum = r.number()
	}
	if r.data != "" {
		e.Content = r.digest()
	}
	if r.data != "" {
		o := &Original{Request: e.Request}
		o.Request.URI, o.Request.Header, o.BodyReplaced, o.Body = r.text(), r.header(), r.flag(), r.text()
		e.Original = o
	}
	return e, r.err
}

// KeyIn reads only the key of a stored envelope.
func KeyIn(envelope string) string {
	r := reader{data: envelope}
	r.time()
	return r.text()
}

// Encode returns the status's stored form, which leaves out Superseded.
func (s *Status) Encode() []byte {
	w := make(writer, 0, 96).text(string(s.State)).text(string(s.Cause)).text(s.Token).digest(s.KeyHash)
	return w.time(s.Due).number(int64(s.AttemptCount)).flag(s.Unrouted).number(s.Size)
}

// DecodeStatus reads what Status.Encode wrote.
func DecodeStatus(data string) (Status, error) {
	r := reader{data: data}
	s := Status{
		State: State(r.text()), Cause: retrypolicy.Cause(r.text()), Token: r.text(), KeyHash: r.digest(),
		Due: r.time(), AttemptCount: int(r.number()), Unrouted: r.flag(), Size: r.number(),
	}
	if !slices.Contains(States, s.State) {
		return s, ErrCorrupt
	}
	return s, r.err
}

// The offsets, from 0, of Content and of the flag Delivered in a holder's stored form.
const (
	HolderDeliveredAt = SerialLen + 2*len(idempotency.Digest{})
	HolderContentAt   = HolderDeliveredAt - len(Tag{})
)

// holderRunning takes the place of that flag in the holder of a running event. Any reader of the flag takes it for unset.
const holderRunning = 2

// Encode returns the holder's stored form, which starts with its serial.
func (h Holder) Encode() []byte {
	w := append(make(writer, 0, 128), h.Serial...).digest(h.Fingerprint).tag(h.Sender).tag(h.Content).flag(h.Delivered).flag(h.Reply != nil)
	if h.Running {
		w[len(w)-2] = holderRunning
	}
	if h.Reply == nil {
		return w
	}
	return w.number(int64(h.Reply.Status)).header(h.Reply.Header).text(string(h.Reply.Body))
}

// DecodeHolder reads what Holder.Encode wrote.
func DecodeHolder(data string) *Holder {
	r := reader{data: data}
	h := &Holder{Serial: r.take(SerialLen), Fingerprint: r.digest(), Sender: r.tag(), Content: r.tag(), Delivered: r.flag()}
	switch {
	case !ValidSerial(h.Serial):
		return &Holder{Serial: FirstSerial(time.Time{}), Damaged: true}
	case r.err != nil:
		return &Holder{Serial: h.Serial, Damaged: true}
	}
	h.Running = data[HolderDeliveredAt] == holderRunning
	if r.flag() {
		h.Reply = &Reply{Status: int(r.number()), Header: r.header(), Body: []byte(r.text())}
	}
	if r.err != nil {
		// The key still says what ran. If that was a rejection, its copies must not be acknowledged.
		h.Reply = &Reply{Status: http.StatusBadGateway}
		*h = h.WithoutReply()
	}
	return h
}

type writer []byte

func (w writer) number(n int64) writer              { return binary.AppendUvarint(w, uint64(n)) }
func (w writer) text(s string) writer               { return append(w.number(int64(len(s))), s...) }
func (w writer) digest(d idempotency.Digest) writer { return append(w, d[:]...) }
func (w writer) tag(t Tag) writer                   { return append(w, t[:]...) }

func (w writer) flag(set bool) writer {
	if set {
		return append(w, 1)
	}
	return append(w, 0)
}

func (w writer) time(t time.Time) writer {
	if t.IsZero() {
		return w.number(0)
	}
	return w.number(t.UnixMicro())
}

func (w writer) header(h http.Header) writer {
	w = w.number(int64(len(h)))
	for name, values := range h {
		w = w.text(name).texts(values)
	}
	return w
}

func (w writer) texts(list []string) writer {
	w = w.number(int64(len(list)))
	for _, s := range list {
		w = w.text(s)
	}
	return w
}

type reader struct {
	data string
	err  error
}

func (r *reader) take(n int64) string {
	if n < 0 || n > int64(len(r.data)) {
		r.data, r.err = "", ErrCorrupt
		return ""
	}
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) number() int64 {
	n, width := binary.Uvarint([]byte(r.data[:min(len(r.data), binary.MaxVarintLen64)]))
	if width <= 0 {
		r.data, r.err = "", ErrCorrupt
		return 0
	}
	r.data = r.data[width:]
	return int64(n)
}

func (r *reader) text() string { return r.take(r.number()) }
func (r *reader) flag() bool   { return r.number() == 1 }

func (r *reader) digest() (d idempotency.Digest) {
	copy(d[:], r.take(int64(len(d))))
	return d
}

func (r *reader) tag() (t Tag) {
	copy(t[:], r.take(int64(len(t))))
	return t
}

func (r *reader) time() time.Time {
	if micros := r.number(); micros != 0 {
		return time.UnixMicro(micros).UTC()
	}
	return time.Time{}
}

func (r *reader) header() http.Header {
	h := http.Header{}
	for names := r.number(); names > 0 && r.err == nil; names-- {
		name := r.text()
		h[name] = r.texts()
	}
	return h
}

func (r *reader) texts() (list []string) {
	for n := r.number(); n > 0 && r.err == nil; n-- {
		list = append(list, r.text())
	}
	return list
}

package backup

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/problem"
)

// A backup is the line "hookguard backup <format>", a gzip stream of items in JSON Lines, and the SHA-256 of both.
// This is a stored format. Add fields only; any other change takes a new number.
const (
	format    = 1
	firstLine = "hookguard backup %d\n"
	// maxLine has room for the largest body in base64.
	maxLine = 512 << 20
)

// item is one line. It has one of the fields after Route. They come in the order of these fields, route by route.
type item struct {
	Route string `json:"route,omitzero"`

	Began    time.Time      `json:"began,omitzero"`
	Spooled  *storedEvent   `json:"spooled,omitzero"`
	Settings *settings      `json:"settings,omitzero"`
	Event    *storedEvent   `json:"event,omitzero"`
	Keys     []entry        `json:"keys,omitzero"`
	Traces   []trace        `json:"traces,omitzero"`
	Reviews  []event.Review `json:"decisions,omitzero"`
	Records  []entry        `json:"records,omitzero"`
}

type settings struct {
	Paused      bool   `json:"paused,omitzero"`
	PausedPaths []path `json:"paused_paths,omitzero"`
}

type path struct {
	Name   string `json:"name"`
	Digest digest `json:"digest"`
}

// entry is a key or a record. Expires is zero for the key of an event that was not finished.
type entry struct {
	Key     digest    `json:"key"`
	Value   []byte    `json:"value"`
	Expires time.Time `json:"expires,omitzero"`
}

type trace struct {
	Serial string    `json:"serial"`
	Key    digest    `json:"key"`
	Label  []byte    `json:"label"`
	Ended  time.Time `json:"ended"`
}

// storedEvent has an event's parts as the stores encode them.
type storedEvent struct {
	ID         event.ID        `json:"id"`
	Status     []byte          `json:"status"`
	Envelope   []byte          `json:"envelope"`
	Progress   json.RawMessage `json:"progress"`
	Body       []byte          `json:"body"`
	Damage     event.Damage    `json:"damage,omitzero"`
	Superseded bool            `json:"superseded,omitzero"`
	Group      digest          `json:"group,omitzero"`
	Gathers    bool            `json:"gathers,omitzero"`
	Place      int64           `json:"place,omitzero"`
}

func encodeEvent(ev *event.Event) (*storedEvent, error) {
	progress, err := ev.EncodeProgress()
	return &storedEvent{
		ID: ev.ID, Status: ev.Status.Encode(), Envelope: ev.Envelope.Encode(), Progress: progress, Body: ev.Body,
		Damage: ev.Damage, Superseded: ev.Superseded, Group: digest(ev.Group), Gathers: ev.Gathers, Place: ev.Place,
	}, err
}

func (s *storedEvent) decode() (*event.Event, error) {
	status, err := event.DecodeStatus(string(s.Status))
	if _, valid := event.ParseID(string(s.ID)); !valid || err != nil {
		return nil, damaged("an event's id or status is malformed")
	}
	status.Superseded, status.Turn = s.Superseded, event.Turn{Group: idempotency.Digest(s.Group), Gathers: s.Gathers, Place: s.Place}
	ev := event.Decode(s.ID, status, string(s.Envelope), string(s.Progress))
	ev.SetBody(append([]byte{}, s.Body...))
	ev.Damage |= s.Damage
	return ev, nil
}

type digest idempotency.Digest

func (d digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }

func (d *digest) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(d)) {
		return hex.ErrLength
	}
	_, err := hex.Decode(d[:], text)
	return err
}

// writer writes nothing before its first item.
type writer struct {
	out   io.Writer
	sum   hash.Hash
	zip   *gzip.Writer
	lines *json.Encoder
}

func (w *writer) put(it item) error {
	if w.zip == nil {
		w.sum = sha256.New()
		summed := io.MultiWriter(w.out, w.sum)
		if _, err := fmt.Fprintf(summed, firstLine, format); err != nil {
			return err
		}
		w.zip, _ = gzip.NewWriterLevel(summed, gzip.BestSpeed) // fails only for an unknown level
		w.lines = json.NewEncoder(w.zip)
	}
	return w.lines.Encode(it)
}

func (w *writer) finish() error {
	if err := w.zip.Close(); err != nil {
		return err
	}
	_, err := w.out.Write(w.sum.Sum(nil))
	return err
}

func damaged(why string) error {
	return problem.BadRequest("the backup is cut short or damaged: %s", why)
}

// File is a backup whose checksum is right.
type File struct {
	items *io.SectionReader
	sum   string
}

// Version reads a backup's first line.
func Version(r io.ReaderAt) (version int, _ error) {
	if _, err := fmt.Fscanf(io.NewSectionReader(r, 0, 64), firstLine, &version); err != nil {
		return 0, problem.BadRequest("this is not a backup of hookguard, or its start is damaged")
	}
	return version, nil
}

// Open checks a backup whole.
func Open(r io.ReaderAt, size int64) (*File, error) {
	version, err := Version(r)
	if err != nil {
		return nil, err
	}
	if version > format {
		return nil, problem.BadRequest("the backup has format version %d, which is newer than this hookguard: upgrade hookguard", version)
	}
	start, end := int64(len(fmt.Sprintf(firstLine, version))), size-sha256.Size
	sum, want := sha256.New(), make([]byte, sha256.Size)
	if end < start {
		return nil, damaged("it has no checksum")
	}
	if _, err := io.Copy(sum, io.NewSectionReader(r, 0, end)); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(io.NewSectionReader(r, end, sha256.Size), want); err != nil {
		return nil, err
	}
	if !bytes.Equal(sum.Sum(nil), want) {
		return nil, damaged("its checksum is wrong")
	}
	return &File{items: io.NewSectionReader(r, start, end-start), sum: hex.EncodeToString(want)}, nil
}

// each reads all items, up to visit's first error. An item's event comes decoded, or is nil.
func (f *File) each(visit func(item, *event.Event) error) error {
	zip, err := gzip.NewReader(io.NewSectionReader(f.items, 0, f.items.Size()))
	if err != nil {
		return damaged(err.Error())
	}
	lines := bufio.NewScanner(zip)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		var (
			it item
			ev *event.Event
		)
		switch err = json.Unmarshal(lines.Bytes(), &it); {
		case err != nil, it.Route != "" && !event.ValidRoute(it.Route):
			err = damaged("a line is malformed")
		case it.Event != nil:
			ev, err = it.Event.decode()
		case it.Spooled != nil:
			ev, err = it.Spooled.decode()
		}
		if err == nil {
			err = visit(it, ev)
		}
		if err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return damaged(err.Error())
	}
	return nil
}

package search

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

func TestTimes(t *testing.T) {
	now := time.Date(2026, 12, 27, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"now": "2026-12-27 12:00:00", "7d": "2026-12-20 12:00:00", "1d12h": "2026-12-26 00:00:00", "90m": "2026-12-27 10:30:00",
		"2026-12-26": "2026-12-26 00:00:00", " 2026-12-26 21:00 ": "2026-12-26 21:00:00", "2026-12-26T21:00": "2026-12-26 21:00:00",
		"2026-12-26 21:00:05 UTC": "2026-12-26 21:00:05", "2026-12-26T21:00:00+01:00": "2026-12-26 20:00:00",
	} {
		at, err := parseTime("since", text, now)
		require.NoError(t, err)
		assert.Equal(t, want, at.UTC().Format(time.DateTime), text)
	}
	assert.Equal(t, "2026-12-26T00:00:00+02:00", InZone("2026-12-26", time.FixedZone("", 7200)))
}

func TestABadFilterNamesItsField(t *testing.T) {
	for _, query := range []string{"since=yesterday", "until=-1h", "since=7", "since=+", "until=2026-13-01", "path=x", "text=+", "error=timeout", "cursor=x", "state=gone", "limit=0"} {
		values, _ := url.ParseQuery(query)
		name, _, _ := strings.Cut(query, "=")
		_, err := ParsePage(values)
		assert.ErrorContains(t, err, name+":", query)
	}
}

// slowStore takes simulated time for each page.
type slowStore struct {
	store.Store
	perPage, worked time.Duration
}

func (s *slowStore) List(ctx context.Context, q store.Query) ([]*event.Event, error) {
	time.Sleep(s.perPage)
	s.worked += s.perPage
	return s.Store.List(ctx, q)
}

func finder(s store.Store) *Finder {
	return &Finder{Store: s, Pace: new(Pace), Busy: func(context.Context) bool { return true }, RouteNames: func(context.Context) ([]string, error) { return []string{"other", "r"}, nil }}
}

func TestATextSearchGoesInPartsAndRests(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		var want []string
		for i := range 300 {
			time.Sleep(time.Millisecond)
			ev := workertest.NewEvent(fmt.Sprint(i))
			ev.ID = event.NewID([]string{"r", "r", "other"}[i%3], time.Now())
			// Some bodies fit in no list, and the others not all in one.
			ev.Body = []byte(strings.Repeat(" ", map[bool]int{true: store.MaxInlineBytes, false: 8 << 10}[i%50 == 0]))
			if i%10 == 0 {
				ev.Body, want = append(ev.Body, "Needle"...), append(want, ev.Key)
			}
			ev.Size, ev.BodySum = ev.RequestSize(), 0
			r.Admit(ev)
		}
		searchAll := func(slow *slowStore) (calls int) {
			var keys []string
			f, searched := finder(slow), 0
			for page := (Page{Filter: Filter{Text: "nEEDLE"}}); calls == 0 || page.Cursor != ""; calls++ {
				found, err := f.Events(r.Context(), page)
				r.NoError(err)
				for _, ev := range found.Events {
					keys = append(keys, ev.Key)
				}
				searched, page.Cursor = searched+found.Searched, found.Next
			}
			r.ElementsMatch(want, keys)
			r.Equal(300, searched)
			return calls
		}
		slow, began := &slowStore{Store: r.Client, perPage: 60 * time.Millisecond}, time.Now()
		r.Greater(searchAll(slow), 1)
		r.GreaterOrEqual(time.Since(began), 7*slow.worked)
		r.Less(searchAll(&slowStore{Store: r.Client, perPage: 2 * budget}), 30, "each call uses the pages that it has read")

		stopped, stop := context.WithCancel(r.Context())
		stop()
		_, err := finder(r.Client).Events(stopped, Page{Filter: Filter{Text: "needle"}})
		r.ErrorIs(err, context.Canceled)
	})
}

func TestADurationDoesNotSlideBetweenPages(t *testing.T) {
	workertest.Run(t, func(r *workertest.Rig) {
		for _, key := range []string{"too old", "older", "newer"} {
			r.Admit(workertest.NewEvent(key))
			time.Sleep(time.Minute)
		}
		page := Page{Filter: Filter{Since: "150s"}, Limit: 1}
		for _, key := range []string{"newer", "older"} {
			found, err := finder(r.Client).Events(r.Context(), page)
			r.NoError(err)
			r.Len(found.Events, 1)
			r.Equal(key, found.Events[0].Key)
			page.Cursor = found.Next
			time.Sleep(time.Hour)
		}
		r.Empty(page.Cursor)
	})
}

package console

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/metrics"
	"github.com/hookguard/hookguard/internal/pause"
	"github.com/hookguard/hookguard/internal/report"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/redisstore"
	"github.com/hookguard/hookguard/internal/testkit"
	"github.com/hookguard/hookguard/internal/worker/workertest"
	"github.com/hookguard/hookguard/retrypolicy"
	"github.com/hookguard/hookguard/triage"
)

const mine, theirs = "mine", "mine.x" // which is no branch of the first

var (
	rules = []access.Rule{
		{User: "admin", Acts: true},
		{User: "outsider", Acts: true, Routes: []string{mine}},
		{User: "viewer"},
		{User: "both", Acts: true, Routes: []string{mine}}, {User: "both", Routes: []string{theirs}},
	}
	seededAt = time.Now().UTC().Add(-50 * time.Hour).Truncate(time.Second)
)

// world is a store with the same events each time, and an engine that works on none of them.
type world struct {
	*testing.T
	*engine.Engine
	store store.Store
}

func newWorld(t *testing.T, s store.Store, names ...string) world {
	config := engine.Config{Routes: route.Table{}, Log: zap.NewNop(), Metrics: metrics.New()}
	for _, name := range names {
		config.Routes[name] = route.New(name)
	}
	w := world{t, engine.New(engine.Backends{Main: engine.NewBackend(s)}, config), s}
	for _, name := range names {
		w.seed(config.Routes[name])
	}
	return w
}

func (w world) seed(r *route.Route) {
	ctx, verdict := w.Context(), &triage.Verdict{Category: triage.Logic, Confidence: 0.9, Reason: "of " + r.Name}
	add := func(key string, held bool, change func(*event.Event) *event.Event) *event.Event {
		key = r.Name + "-" + key
		path := event.PathOf("/webhook/" + r.Name)
		envelope := event.Envelope{ReceivedAt: seededAt, Key: key, Path: path.Digest, Request: event.Request{Method: http.MethodPost, URI: path.Name, Header: http.Header{}}}
		ev := change(event.New(event.JoinID(r.Name, event.SerialOf(seededAt, key)), event.NewToken(), envelope, []byte(`{"of":"`+key+`"}`), idempotency.Sum(key), held))
		_, err := w.store.Admit(ctx, r.Limits, store.Admission{Event: ev})
		require.NoError(w, err)
		return ev
	}
	same := func(ev *event.Event) *event.Event { return ev }
	// Not due yet: its page changes once it is overdue, which two worlds would reach at different moments.
	_, err := w.store.Apply(ctx, r.Limits, r.Change(event.Reschedule(*add("pending", false, same), time.Hour)))
	require.NoError(w, err)
	add("held", true, same)
	dead := add("dead", false, func(ev *event.Event) *event.Event {
		ev.Status, ev.Progress.Verdict = ev.Started(), verdict
		ev.Record(event.Attempt{At: seededAt, Via: event.Sent, Outcome: retrypolicy.Failed, Status: 500, Error: "error of " + r.Name})
		ev = event.Die(*event.GiveUp(*ev, retrypolicy.CauseExhausted).Event, "", seededAt).Event
		// A link to the other route, as an error report makes.
		ev.Progress.Reports = []event.ID{event.JoinID(theirs, event.SerialOf(seededAt, theirs+"-pending"))}
		if r.Name == theirs || w.Routes[theirs] == nil {
			ev.Progress.Reports = nil
		}
		return event.AmendTo(*ev, event.Form{Request: ev.Request, Body: []byte(`{"amended":"` + r.Name + `"}`)}, ev.Path, event.Decision{Action: event.Amend, At: seededAt}).Event
	})
	add("conflict", false, func(ev *event.Event) *event.Event { return event.AsConflict(*ev, dead.ID).Event })
	_, err = w.store.Apply(ctx, r.Limits, r.Change(event.Deliver(*add("delivered", false, same))))
	require.NoError(w, err)

	require.NoError(w, w.store.Register(ctx, r.Name))
	require.NoError(w, w.store.PutReviews(ctx, r.Name, []event.Review{{
		Serial: event.SerialOf(seededAt, r.Name), EventID: dead.ID, Key: dead.Key, Verdict: verdict, Failure: dead.Failure(),
		Decision: event.Decision{Action: event.Replay, Who: "staff of " + r.Name, At: seededAt, Category: triage.Logic},
	}}))
	_, err = w.Pauses.Pause(ctx, pause.Order{Routes: []string{r.Name}, Path: event.PathOf("/paused/" + r.Name), Who: "staff of " + r.Name, For: time.Hour})
	require.NoError(w, err)
	w.Monitor.Meter().CountTotals(r.Name, report.Counts{Received: int64(len(r.Name))})
}

func (w world) take(user string, s step) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(s.method(), "/"+s.query, strings.NewReader(s.form)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	Serve(w.DeskOf(user, rules), answer, request, user)
	return answer
}

// stored is all that a person could change of some routes.
func (w world) stored(names ...string) string {
	var all strings.Builder
	plan, err := w.Pauses.Plan(w.Context())
	require.NoError(w, err)
	for _, name := range names {
		events, eventsErr := w.store.List(w.Context(), store.Query{Route: name, AnyOf: event.States, Limit: 100})
		reviews, reviewsErr := w.store.Reviews(w.Context(), store.Query{Route: name, Limit: 100})
		stats, statsErr := w.store.Stats(w.Context(), name)
		require.NoError(w, cmp.Or(eventsErr, reviewsErr, statsErr))
		stats.OldestDue, stats.OldestUnpaused = 0, 0
		_, draining := plan.DrainOf(name)
		holds := slices.DeleteFunc(slices.Clone(plan.Holds), func(h pause.Hold) bool { return !slices.Contains(h.Routes, name) })
		require.NoError(w, json.NewEncoder(&all).Encode([]any{events, reviews, stats, holds, draining}))
	}
	return all.String()
}

// walk goes through the console as the admin, and returns each step that it offers. It fails if there is a page, an export or an action that it doesn't reach.
func walk(t *testing.T) (all []step) {
	fresh := func() world { return newWorld(t, workertest.OpenFile(t), mine, theirs) }
	w, seen, reached := fresh(), map[string]bool{}, map[string]bool{}
	for queue := []step{{query: "?"}, {query: "?event=unknown"}}; len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		name := passing.ReplaceAllString(s.query+" "+s.form, "")
		if seen[name] {
			continue
		}
		seen[name], all = true, append(all, s)
		before := w.stored(mine, theirs)
		answer := w.take("admin", s)
		next, template := stepsOf(t, answer.Body.String())
		query, _ := url.ParseQuery(s.query[1:])
		form, _ := url.ParseQuery(s.form)
		changed := w.stored(mine, theirs) != before
		require.False(t, changed && s.form == "", "a link has changed something: %v", s)
		if action := cmp.Or(form.Get("action"), query.Get("action")); changed || template == "compacted" {
			reached["action "+action+strings.Repeat(" all", strings.Count(s.query, "view=confirm"))], w = true, fresh()
		}
		reached["template "+template], queue = true, append(queue, next...)
		reached["view "+cmp.Or(query.Get("view"), "overview")] = true
	}
	wantReached := func(kind string, names ...string) {
		for _, name := range names {
			assert.True(t, reached[kind+" "+name], "no link or form leads to the %s %s, so its access is not tested", kind, name)
		}
	}
	wantReached("template", slices.Collect(maps.Keys(pages))...)
	wantReached("view", slices.Collect(maps.Keys(views))...)
	wantReached("action", slices.Collect(maps.Keys(forms))...)
	for _, action := range event.Actions {
		wantReached("action", string(action), string(action)+" all")
	}
	return all
}

// passing matches what differs between two looks at one page.
var passing = regexp.MustCompile(`as_of=[^&" ]*|\d{4}-\d\d-\d\d[ T][\d:.]+|\b(\d+h)?(\d+m)?\d+s\b|<span class="ago">[^<]*`)

// lasting returns what of an answer doesn't pass, less the style and the script.
func lasting(answer *httptest.ResponseRecorder) string {
	return passing.ReplaceAllString(strings.NewReplacer(style, "", script, "").Replace(answer.Body.String()), "")
}

func eachStore(t *testing.T, test func(t *testing.T, open func() store.Store)) {
	t.Run("file", func(t *testing.T) { test(t, func() store.Store { return workertest.OpenFile(t) }) })
	t.Run("redis", func(t *testing.T) {
		server := testkit.StartRedis(t)
		test(t, func() store.Store {
			s, err := redisstore.Open(redisstore.Options{URL: server.URL(), Prefix: event.NewToken()})
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, s.Close()) })
			return s
		})
	})
}

func TestEveryPageActionAndExportKeepsToAccess(t *testing.T) {
	steps := walk(t)
	// Addresses that no page offers.
	for _, filter := range []string{"route=" + theirs, "route=" + mine + "&route=" + theirs, "key=" + theirs + "-dead", "text=" + theirs, "part_of=" + theirs + "_" + event.SerialOf(seededAt, theirs+"-dead")} {
		for _, view := range slices.Sorted(maps.Keys(views)) {
			steps = append(steps, step{query: "?view=" + view + "&" + filter}, step{query: "?view=" + view + "&action=erase&" + filter})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return strings.Compare(a.method(), b.method()) })
	t.Logf("%d steps", len(steps))

	eachStore(t, func(t *testing.T, open func() store.Store) {
		t.Run("a user of another route gets what it would if that route did not exist", func(t *testing.T) {
			shared, alone := newWorld(t, open(), mine, theirs), newWorld(t, open(), mine)
			for _, s := range steps {
				got, want := shared.take("outsider", s), alone.take("outsider", s)
				require.Equal(t, want.Code, got.Code, s)
				if s.form == "" {
					require.Equal(t, lasting(want), lasting(got), s)
				} else if !strings.Contains(s.query+s.form, theirs) {
					require.NotContains(t, got.Body.String(), theirs, s)
				}
			}
		})
		for user, untouched := range map[string][]string{"outsider": {theirs}, "both": {theirs}, "viewer": {mine, theirs}, "stranger": {mine, theirs}} {
			t.Run(fmt.Sprint(user, " changes nothing of ", untouched), func(t *testing.T) {
				w := newWorld(t, open(), mine, theirs)
				unlink(w)
				before, own := w.stored(untouched...), w.stored(mine)
				for _, s := range steps {
					answer := w.take(user, s)
					require.NotContains(t, answer.Body.String(), `data-page="compacted"`, s)
					if user == "stranger" || user == "viewer" && s.form != "" {
						require.Equal(t, http.StatusForbidden, answer.Code, s)
					} else if user == "viewer" {
						require.NotContains(t, answer.Body.String(), `method="post"`, s)
					}
				}
				assert.Equal(t, before, w.stored(untouched...))
				assert.Equal(t, len(untouched) == 1, own != w.stored(mine), "the user has acted on its own route")
			})
		}
	})
}

// unlink takes the report from the dead letter, which an erasure of that would rightly reach.
func unlink(w world) {
	ev, err := w.store.Get(w.Context(), event.JoinID(mine, event.SerialOf(seededAt, mine+"-dead")))
	require.NoError(w, err)
	ev.Progress.Reports = nil
	_, err = w.store.Apply(w.Context(), w.Routes[mine].Limits, w.Routes[mine].Change(event.Update(*ev)))
	require.NoError(w, err)
}

func TestATeamsErasureReachesItsReportButItsPathStays(t *testing.T) {
	w, about := newWorld(t, workertest.OpenFile(t), mine, theirs), "?event="+mine+"_"+event.SerialOf(seededAt, mine+"-dead")
	before := w.stored(mine)
	assert.Equal(t, http.StatusForbidden, w.take("outsider", step{about, "action=amend&new_path=/webhook/theirs"}).Code)
	w.take("outsider", step{"?view=confirm&action=amend&route=mine&state=dead", "new_path=/webhook/theirs"})
	assert.Equal(t, before, w.stored(mine))
	assert.Equal(t, http.StatusSeeOther, w.take("admin", step{about, "action=amend&new_path=/webhook/theirs"}).Code)

	assert.Equal(t, http.StatusOK, w.take("outsider", step{about, "action=erase&confirmed"}).Code)
	linked, err := w.store.Get(t.Context(), event.JoinID(theirs, event.SerialOf(seededAt, theirs+"-pending")))
	require.NoError(t, err)
	assert.True(t, linked.Progress.Erased)
}

func TestATeamCannotEndAPauseOfAllRoutes(t *testing.T) {
	w := newWorld(t, workertest.OpenFile(t), mine, theirs)
	w.take("admin", step{"?", "action=pause&all&for=10m"})
	for _, form := range []string{"action=resume&all", "action=resume&route=mine", "action=pause&route=mine&for=1s"} {
		assert.Equal(t, http.StatusForbidden, w.take("outsider", step{"?", form}).Code, form)
	}
	assert.Equal(t, http.StatusSeeOther, w.take("admin", step{"?", "action=resume&route=mine"}).Code)
}

func TestATextAreaChangesNoLineEnd(t *testing.T) {
	assert.Nil(t, edited("{\n}\n", "{\r\n}\r\n"))
	assert.Equal(t, "{\n1}", *edited("{\n}", "{\r\n1}"))
	assert.Equal(t, "a\r\nc", *edited("a\r\nb", "a\r\nc"))
}

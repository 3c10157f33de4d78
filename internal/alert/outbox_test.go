package alert

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/store/filestore"
	"github.com/hookguard/hookguard/internal/store/redisstore"
	"github.com/hookguard/hookguard/internal/testkit"
)

const interval = 5 * time.Minute

var (
	failure = Alert{Route: "orders", Cause: "exhausted", Title: "Route orders: every attempt failed"}
	breaker = Alert{Route: "orders", Cause: "breaker", Title: "Route orders: the breaker is open", Hint: "Start n8n."}
	errDown = errors.New("down")
)

// inbox is a channel that records what it takes, and when it was tried.
type inbox struct {
	answer func(ctx context.Context, try int, a Alert) error
	mu     sync.Mutex
	tries  []time.Time
	taken  []Alert
}

func (in *inbox) channel() Channel {
	return Channel{Type: Slack, Send: func(ctx context.Context, a Alert) error {
		in.mu.Lock()
		in.tries = append(in.tries, time.Now())
		try := len(in.tries)
		in.mu.Unlock()
		if in.answer != nil {
			if err := in.answer(ctx, try, a); err != nil {
				return err
			}
		}
		in.mu.Lock()
		defer in.mu.Unlock()
		in.taken = append(in.taken, a)
		return nil
	}}
}

func refusing(err error) *inbox {
	return &inbox{answer: func(context.Context, int, Alert) error { return err }}
}

func (in *inbox) alerts() []Alert {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.taken)
}

func (in *inbox) counts() (counts []int, total int) {
	for _, a := range in.alerts() {
		counts, total = append(counts, a.Count), total+a.Count
	}
	return counts, total
}

// gaps returns the seconds between tries.
func (in *inbox) gaps() (gaps []float64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for i := 1; i < len(in.tries); i++ {
		gaps = append(gaps, in.tries[i].Sub(in.tries[i-1]).Seconds())
	}
	return gaps
}

// watched is a real store that counts writes, and can refuse them or lose their replies.
type watched struct {
	store.Records
	writes, loseReplies atomic.Int32
	down                atomic.Bool
}

func (w *watched) Swap(ctx context.Context, s store.Swap) (string, error) {
	if w.down.Load() {
		return "", errDown
	}
	w.writes.Add(1)
	value, err := w.Records.Swap(ctx, s)
	if w.loseReplies.Add(-1) >= 0 {
		return "", errDown
	}
	return value, err
}

type fixture struct {
	*testing.T
	records *watched
}

// onFakeClock runs a test with a file store.
func onFakeClock(t *testing.T, test func(fixture)) {
	synctest.Test(t, func(t *testing.T) {
		file, err := filestore.Open(filestore.Options{Path: t.TempDir() + "/store"})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, file.Close()) })
		test(fixture{t, &watched{Records: file}})
	})
}

func (f fixture) outbox(inboxes ...*inbox) *Outbox {
	c := Config{Interval: interval}
	for _, in := range inboxes {
		c.Channels = append(c.Channels, in.channel())
	}
	return NewOutbox(f.records, c)
}

func (f fixture) run(o *Outbox) (stop func()) {
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() { o.Run(stopping) })
	stop = sync.OnceFunc(func() { close(stopping); running.Wait() })
	f.Cleanup(stop)
	return stop
}

func (f fixture) running(inboxes ...*inbox) *Outbox {
	o := f.outbox(inboxes...)
	f.run(o)
	return o
}

func (f fixture) add(o *Outbox, id int, a Alert) {
	a.EventID = fmt.Sprint("event-", id)
	assert.NoError(f, o.Add(f.Context(), a.EventID, a))
}

func (f fixture) assertCounts(in *inbox, want ...int) {
	f.Helper()
	synctest.Wait()
	counts, _ := in.counts()
	assert.Equal(f, want, counts)
}

func TestTheFirstGoesAtOnceAndTheRestAreCounted(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		in := new(inbox)
		outboxes := []*Outbox{f.running(in), f.running(in)}
		f.add(outboxes[0], 0, failure)
		f.assertCounts(in, 1)

		var adds sync.WaitGroup
		for id := range 200 {
			for _, o := range outboxes {
				adds.Go(func() { f.add(o, id, failure) })
			}
		}
		adds.Wait()
		time.Sleep(interval - time.Millisecond)
		f.assertCounts(in, 1)
		time.Sleep(time.Millisecond)
		f.assertCounts(in, 1, 199)
		assert.Len(f, in.alerts()[1].EventIDs, 10)

		time.Sleep(interval)
		f.add(outboxes[1], 200, failure)
		f.assertCounts(in, 1, 199, 1)
	})
}

func TestCountsAddUpOverTwoInstancesOnRedis(t *testing.T) {
	redis, err := redisstore.Open(redisstore.Options{URL: testkit.StartRedis(t).URL()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, redis.Close()) })
	f, in := fixture{t, &watched{Records: redis}}, new(inbox)
	var adds sync.WaitGroup
	for instance := range 2 {
		o := NewOutbox(redis, Config{Channels: []Channel{in.channel()}, Interval: time.Second})
		f.run(o)
		for id := range 100 {
			adds.Go(func() { f.add(o, instance*100+id, failure) })
		}
	}
	adds.Wait()
	testkit.Eventually(t, "all are counted", func() bool { _, total := in.counts(); return total >= 200 })
	_, total := in.counts()
	assert.Equal(t, 200, total)
}

func TestKindsGoOneASecondAndAreBounded(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		in := new(inbox)
		o := f.outbox(in)
		for id := range maxKinds + 7 {
			f.add(o, id, Alert{Workflow: fmt.Sprint(id), Cause: "failed"})
		}
		f.run(o)
		time.Sleep(2 * time.Minute)
		assert.Equal(f, slices.Repeat([]float64{1}, maxKinds), in.gaps())
		other := slices.DeleteFunc(in.alerts(), func(a Alert) bool { return a.Cause != "other" })
		require.Len(f, other, 1)
		assert.Equal(f, 7, other[0].Count)
	})
}

func TestRetriesBackOff(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		gaps []float64
	}{
		"transient":   {errDown, []float64{1, 2, 4, 8, 16, 32, 60, 60}},
		"permanent":   {sendError{permanent: true}, []float64{60, 120, 240, 480, 900}},
		"retry-after": {sendError{retryAfter: 2500 * time.Millisecond}, []float64{2.5, 2.5, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(f fixture) {
				in := &inbox{answer: func(_ context.Context, try int, _ Alert) error {
					if try <= len(c.gaps) {
						return c.err
					}
					return nil
				}}
				o := f.running(in)
				f.add(o, 1, failure)
				synctest.Wait()
				f.add(o, 2, failure)
				time.Sleep(time.Hour)
				assert.Equal(f, c.gaps, in.gaps())
				f.assertCounts(in, 2)
			})
		})
	}
}

func TestAPartlyDeliveredMessageIsNotRepeated(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		in := refusing(sendError{partial: true})
		f.add(f.running(in), 1, failure)
		time.Sleep(time.Hour)
		synctest.Wait()
		assert.Len(f, in.tries, 1)
	})
}

func TestAHangingChannelOrARefusedMessageDelaysNoOther(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		hanging := &inbox{answer: func(ctx context.Context, _ int, _ Alert) error { <-ctx.Done(); return ctx.Err() }}
		picky := &inbox{answer: func(_ context.Context, _ int, a Alert) error {
			if a.Cause == failure.Cause {
				return sendError{text: "status 400", permanent: true}
			}
			return nil
		}}
		o := f.running(hanging, picky)
		f.add(o, 1, failure)
		synctest.Wait()
		f.add(o, 2, breaker)
		time.Sleep(pace)
		f.assertCounts(picky, 1)

		var observed sync.Map
		o = f.outbox(hanging, picky, new(inbox))
		o.config.Observe = func(channel string, err error) { observed.Store(channel, err) }
		assert.Equal(f, []Result{{Channel: "slack", Error: "no answer within 10s"}, {Channel: "slack-2", Error: "status 400"}, {Channel: "slack-3", Error: ""}}, SendNow(f.Context(), o.config.Channels, failure))
		o.config.Name = "observed"
		f.run(o)
		f.add(o, 3, failure)
		time.Sleep(pace)
		err, _ := observed.Load("slack-2")
		assert.EqualError(f, err.(error), "status 400")
	})
}

func TestARestartTriesAtOnceAndRepeatsNothing(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		mended, working := new(inbox), new(inbox)
		o := f.outbox(refusing(sendError{permanent: true}), working)
		stop := f.run(o)
		f.add(o, 1, failure)
		time.Sleep(10 * time.Minute)
		stop()
		f.running(mended, working)
		f.assertCounts(mended, 1)
		f.assertCounts(working, 1)
	})
}

func TestStopRecordsTheSendInFlight(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		in := &inbox{answer: func(context.Context, int, Alert) error { time.Sleep(5 * time.Second); return nil }}
		o := f.outbox(in)
		stop := f.run(o)
		f.add(o, 1, failure)
		synctest.Wait()
		f.running(in)
		stop()
		f.assertCounts(in, 1)
		time.Sleep(2 * interval)
		f.assertCounts(in, 1)
	})
}

func TestADeadInstancesMessageIsTakenOver(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		in := new(inbox)
		o := f.outbox(in)
		f.add(o, 1, failure)
		_, err := o.update(f.Context(), func(l *ledger, now time.Time) bool { return l.Queues[Slack].claim("dead", now) })
		require.NoError(f, err)
		f.run(o)
		time.Sleep(lease - time.Second)
		f.assertCounts(in)
		time.Sleep(time.Second)
		f.assertCounts(in, 1)
	})
}

func TestAFailingStoreNeitherLosesNorRepeats(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		in := &inbox{answer: func(context.Context, int, Alert) error { f.records.down.Store(true); return nil }}
		o := f.outbox(in)
		f.records.loseReplies.Store(2) // of the first Add, and of the claim
		require.ErrorIs(f, o.Add(f.Context(), "id", failure), errDown)
		require.NoError(f, o.Add(f.Context(), "id", failure))
		f.run(o)
		time.Sleep(time.Second)
		f.assertCounts(in, 1)
		time.Sleep(time.Minute)
		f.records.down.Store(false)
		time.Sleep(2 * interval)
		f.assertCounts(in, 1)
	})
}

func TestAConditionAlertsOnceAndEndsOnce(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		in := new(inbox)
		outboxes := []*Outbox{f.running(in), f.running(in)}
		check := func(active bool) (writes int32) {
			before := f.records.writes.Load()
			for _, o := range outboxes {
				require.NoError(f, o.SetCondition(f.Context(), breaker, active))
			}
			time.Sleep(5 * time.Second)
			return f.records.writes.Load() - before
		}
		assert.Zero(f, check(false))
		check(true)
		assert.Zero(f, check(true))
		f.assertCounts(in, 1)
		check(false)
		assert.Zero(f, check(false))
		f.assertCounts(in, 1, 1)

		for change := range 11 {
			check(change%2 == 0)
		}
		f.assertCounts(in, 1, 1)
		time.Sleep(interval)
		check(false)
		f.assertCounts(in, 1, 1, 11)
		time.Sleep(interval)
		var resolved []bool
		for _, a := range in.alerts() {
			resolved = append(resolved, a.Resolved)
			assert.Equal(f, a.Resolved, a.Hint == "")
		}
		assert.Equal(f, []bool{false, true, false, true}, resolved)
	})
}

func TestNothingIsStoredWithoutChannels(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		o := f.running()
		f.add(o, 1, failure)
		require.NoError(f, o.SetCondition(f.Context(), breaker, true))
		assert.Zero(f, f.records.writes.Load())
	})
}

func TestTheLedgerIsBounded(t *testing.T) {
	var l ledger
	start := time.Now()
	l.tidy([]recipient{{queue: Slack}, {queue: Email}}, start)
	for id := range maxSeen + 1 {
		assert.True(t, l.remember(fmt.Sprint(id)))
	}
	assert.False(t, l.remember("1"))
	assert.Len(t, l.Seen, maxSeen)
	for id := range maxConditions + 1 {
		assert.Equal(t, id < maxConditions, l.turn(fmt.Sprint(id), true, start))
	}

	l.Queues[Slack].add(failure, start)
	l.Queues[Email].add(failure, start)
	l.tidy([]recipient{{queue: Slack}}, start.Add(staleAfter))
	assert.Contains(t, l.Queues, Email)
	l.tidy([]recipient{{queue: Slack}}, start.Add(staleAfter+time.Second))
	assert.NotContains(t, l.Queues, Email)
	assert.Len(t, l.Queues[Slack].Groups, 1)
	assert.Empty(t, l.Active)
}

package redisstore

import (
	"bytes"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/internal/testkit"
)

func largeArrival(key string) *event.Event {
	e := arrival(key)
	e.Body = bytes.Repeat([]byte(key), maxScriptBody+1)
	return e
}

func TestALargeBodyIsSentOnceAndOnlyForANewEvent(t *testing.T) {
	server := testkit.StartRedis(t, testkit.Durable...)
	s, ctx, first := open(t, Options{URL: server.URL()}), t.Context(), largeArrival("a")
	admitting(t, s, arrival("loads the script"), "started")()
	bodiesSent := func() int {
		received, err := strconv.Atoi(server.Client().InfoMap(ctx, "stats").Item("Stats", "total_net_input_bytes"))
		require.NoError(t, err)
		return received / maxScriptBody
	}
	admitting(t, s, first, "started")()
	admitting(t, s, first, "started")()
	admitting(t, s, largeArrival("a"), first.ID.Serial())()
	_, err := s.Admit(ctx, store.Limits{}, store.Admission{Event: largeArrival("b")})
	require.ErrorIs(t, err, store.ErrFull)
	require.Equal(t, 1, bodiesSent())

	server.Kill()
	server.Start()
	stored, err := s.Get(ctx, first.ID)
	require.NoError(t, err)
	require.Equal(t, first.Body, stored.Body)
	require.Equal(t, time.Duration(-1), s.client.TTL(ctx, s.key(ownHome("r"), "e:"+first.ID.Serial())).Val(), "the event must not expire")

	require.NoError(t, s.client.ConfigSet(ctx, "maxmemory", "1").Err())
	admitting(t, s, largeArrival("c"), "OOM")()
	admitting(t, s, largeArrival("a"), first.ID.Serial())()
	require.Empty(t, s.client.Keys(ctx, "*:s:*").Val())
}

func TestAStagedBodyIsTakenOnlyWholeAndOnlyByANewEvent(t *testing.T) {
	s, first := open(t, Options{URL: testkit.StartRedis(t).URL()}), arrival("a")
	admitting(t, s, first, "started")()
	staging := func(e *event.Event, sent int) (admitResult, error) {
		args, err := argsToAdmit(store.Admission{Event: e})
		require.NoError(t, err)
		script := admitScript.within(roomy)
		script.stage = &stage{key: "s:" + args.Serial, body: make([]byte, sent)}
		r, _, err := script.change(t.Context(), s, "r", loneArgs{admitArgs: args, Staged: 10})
		return r, err
	}
	overtaken, err := staging(arrival("a"), 10)
	require.NoError(t, err)
	require.Equal(t, first.ID.Serial(), overtaken.admitted().Holder.Serial)
	require.Empty(t, s.client.Keys(t.Context(), "*:s:*").Val())

	short := arrival("b")
	_, err = staging(short, 0)
	require.ErrorIs(t, err, errNoBody)
	require.False(t, store.Answered(err))
	_, err = s.Get(t.Context(), short.ID)
	require.ErrorIs(t, err, store.ErrNotFound)
	require.Positive(t, s.client.TTL(t.Context(), s.key(ownHome("r"), "s:"+short.ID.Serial())).Val())
}

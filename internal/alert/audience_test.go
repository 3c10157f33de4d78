package alert

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func (in *inbox) of(routes ...string) Channel {
	c := in.channel()
	c.Routes = routes
	return c
}

func TestUnsentAlertsStayWithTheirTeamWhenChannelsChange(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		outbox := func(channels ...Channel) *Outbox {
			return NewOutbox(f.records, Config{Channels: channels, Interval: interval})
		}
		acme, globex := new(inbox), new(inbox)
		unsent := outbox(acme.of("acme"), globex.of("globex"))
		for id, route := range []string{"acme", "globex", "globex", ""} {
			f.add(unsent, id, Alert{Route: route, Cause: "exhausted"})
		}
		f.run(outbox(globex.of("globex", "added"), acme.of("acme")))
		time.Sleep(time.Minute)
		f.assertCounts(acme, 1)
		f.assertCounts(globex, 2)
		assert.Equal(f, "acme", acme.alerts()[0].Route)
	})
}

func TestPathsThatSendersMakeUpAreOneKind(t *testing.T) {
	onFakeClock(t, func(f fixture) {
		in := new(inbox)
		o := f.outbox(in)
		for id := range 2 * maxKinds {
			f.add(o, id, Alert{Route: "r", Cause: "rejected", Path: "/orders/" + strconv.Itoa(id), AnyPath: true})
		}
		f.run(o)
		f.assertCounts(in, 2*maxKinds)
	})
}

package engine

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/deadletter"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/worker/workertest"
)

// listen restarts the engine, as a reload does, with a channel and changed settings.
func (f *fixture) listen(change func(*Config)) *workertest.Inbox {
	f.stop()
	box := new(workertest.Inbox)
	f.Alerts = alert.Config{Channels: box.Channels(), Interval: time.Minute}
	f.route.Wait = 0
	change(&f.Config)
	f.Start()
	return box
}

func TestConditionsAlertOnceAndAnnounceTheirEnd(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.Play(refuse)
		box := f.listen(func(c *Config) { c.Thresholds.BacklogAge = time.Second })
		for i := range 10 {
			f.post(strconv.Itoa(i), "")
		}
		pass(110 * time.Second)
		f.Empty(box.Take())
		pass(10 * time.Minute)
		f.ElementsMatch([]string{"breaker_open", "error_rate", "backlog_age"}, box.Take())
		f.upstream.Play(ok)
		pass(10 * time.Minute)
		f.ElementsMatch([]string{"breaker_open ended", "error_rate ended", "backlog_age ended"}, box.Take())

		f.upstream.Play(step{Status: 200, Takes: 40 * time.Second}, step{Status: 200, Takes: 40 * time.Second}, ok)
		for i := range 20 {
			f.post(fmt.Sprint("slow", i), "")
		}
		pass(10 * time.Minute)
		f.Equal([]string{"latency", "latency ended"}, box.Take())
	})
}

func TestPiledUpAndStrandedLettersAlert(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.Play(step{Status: 400})
		f.route.DeadAlertAt = 1
		box := f.listen(func(*Config) {})
		f.post("a", "")
		f.post("b", "")
		pass(5 * time.Minute)
		f.Contains(box.Take(), "dead_letters")
		box = f.listen(func(c *Config) { c.Routes = nil })
		pass(5 * time.Minute)
		f.Contains(box.Take(), "route_not_configured")
	})
}

func TestADigestGoesOutWhileLettersWaitAndStaleOnesEscalate(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.Play(step{Status: 400})
		fallback := new(workertest.Inbox)
		box := f.listen(func(c *Config) {
			c.ConsoleURL = "https://h/c/"
			c.Reminders = &deadletter.Reminders{Every: 10 * time.Minute, EscalateAfter: 25 * time.Minute, Fallback: fallback.Channels()}
		})
		pass(15 * time.Minute)
		id := f.post("k", "").ID
		pass(24 * time.Minute)
		f.Equal("https://h/c/?event="+string(id), box.Alerts()[0].Link)
		f.Equal([]string{"rejected", "review_digest", "review_digest"}, box.Take())
		f.Empty(fallback.Take())
		pass(2 * time.Minute)
		f.Equal([]string{"review_escalation"}, fallback.Take())

		_, err := f.engine().Operator.Decide(f.Context(), id, event.Decision{Action: event.Discard}, false)
		f.NoError(err)
		box.Take()
		pass(30 * time.Minute)
		f.Empty(append(box.Take(), fallback.Take()...))
	})
}

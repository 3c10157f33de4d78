package delivery

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
)

// inbox is a channel that keeps what it is sent.
type inbox struct {
	mu     sync.Mutex
	alerts []alert.Alert
}

func (i *inbox) channels() []alert.Channel {
	return []alert.Channel{{Type: "webhook", Send: func(_ context.Context, a alert.Alert) error {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.alerts = append(i.alerts, a)
		return nil
	}}}
}

// take returns the causes since the last call, with "ended" after one that has.
func (i *inbox) take() (causes []string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, a := range i.alerts {
		if a.Resolved {
			a.Cause += " ended"
		}
		causes = append(causes, a.Cause)
	}
	i.alerts = nil
	return causes
}

// listen restarts the engine, as a reload does, with a channel and changed settings.
func (f *fixture) listen(change func(*Config)) *inbox {
	f.Stop()
	f.Wait()
	box, config := new(inbox), f.Config
	config.Alerts = alert.Config{Channels: box.channels(), Interval: time.Minute}
	f.route.Wait = 0
	change(&config)
	f.Engine = New(f.hub, config)
	f.Start()
	return box
}

func TestConditionsAlertOnceAndAnnounceTheirEnd(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.play(refuse)
		box := f.listen(func(c *Config) { c.Thresholds.BacklogAge = time.Second })
		for i := range 10 {
			f.post(strconv.Itoa(i), "")
		}
		pass(110 * time.Second)
		f.Empty(box.take())
		pass(10 * time.Minute)
		f.ElementsMatch([]string{"breaker_open", "error_rate", "backlog_age"}, box.take())
		f.upstream.play(ok)
		pass(10 * time.Minute)
		f.ElementsMatch([]string{"breaker_open ended", "error_rate ended", "backlog_age ended"}, box.take())

		f.upstream.play(step{status: 200, takes: 40 * time.Second}, step{status: 200, takes: 40 * time.Second}, ok)
		for i := range 20 {
			f.post(fmt.Sprint("slow", i), "")
		}
		pass(10 * time.Minute)
		f.Equal([]string{"latency", "latency ended"}, box.take())
	})
}

func TestPiledUpAndStrandedLettersAlert(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.play(step{status: 400})
		f.route.DeadAlertAt = 1
		box := f.listen(func(*Config) {})
		f.post("a", "")
		f.post("b", "")
		pass(5 * time.Minute)
		f.Contains(box.take(), "dead_letters")
		box = f.listen(func(c *Config) { c.Routes = nil })
		pass(5 * time.Minute)
		f.Contains(box.take(), "route_not_configured")
	})
}

func TestADigestGoesOutWhileLettersWaitAndStaleOnesEscalate(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.upstream.play(step{status: 400})
		fallback := new(inbox)
		box := f.listen(func(c *Config) {
			c.ConsoleURL = "https://h/c/"
			c.Reminders = &Reminders{Every: 10 * time.Minute, EscalateAfter: 25 * time.Minute, Fallback: fallback.channels()}
		})
		pass(15 * time.Minute)
		id := f.post("k", "").ID
		pass(24 * time.Minute)
		box.mu.Lock()
		f.Equal("https://h/c/?event="+string(id), box.alerts[0].Link)
		box.mu.Unlock()
		f.Equal([]string{"rejected", "review_digest", "review_digest"}, box.take())
		f.Empty(fallback.take())
		pass(2 * time.Minute)
		f.Equal([]string{"review_escalation"}, fallback.take())

		_, err := f.Decide(f.Context(), id, event.Decision{Action: event.Discard}, false)
		f.NoError(err)
		box.take()
		pass(30 * time.Minute)
		f.Empty(append(box.take(), fallback.take()...))
	})
}

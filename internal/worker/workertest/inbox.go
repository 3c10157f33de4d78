package workertest

import (
	"context"
	"slices"
	"sync"

	"github.com/hookguard/hookguard/internal/alert"
)

// Inbox is an alert channel that keeps what it is sent.
type Inbox struct {
	mu     sync.Mutex
	alerts []alert.Alert
}

// Channels returns the inbox as the only channel.
func (i *Inbox) Channels() []alert.Channel {
	return []alert.Channel{{Type: "webhook", Send: func(_ context.Context, a alert.Alert) error {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.alerts = append(i.alerts, a)
		return nil
	}}}
}

// Alerts returns those since the last Take.
func (i *Inbox) Alerts() []alert.Alert {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.alerts)
}

// Take returns the causes since the last call, with "ended" after one that has.
func (i *Inbox) Take() (causes []string) {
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

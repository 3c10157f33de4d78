package n8n

import (
	"sync"
	"time"
)

// clock bounds how far n8n's clock is ahead of this one. A Date header has whole seconds, so each answer narrows the bounds.
type clock struct {
	mu          sync.Mutex
	known       bool
	least, most time.Duration
}

func (c *clock) observe(sent, date, received time.Time) {
	if date.IsZero() {
		return
	}
	least, most := date.Sub(received), date.Add(time.Second).Sub(sent)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known && least <= c.most && most >= c.least {
		least, most = max(least, c.least), min(most, c.most)
	}
	c.known, c.least, c.most = true, least, most
}

// earliest and latest bound what n8n's clock showed at a local time.
func (c *clock) earliest(t time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return t.Add(c.least)
}

func (c *clock) latest(t time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return t.Add(c.most)
}

// local is the reverse of earliest.
func (c *clock) local(t time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return t.Add(-c.least)
}

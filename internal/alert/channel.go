package alert

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"
)

// Channel is somewhere that alerts go. [NewChannel] makes one.
type Channel struct {
	Type string
	// Routes, if it has any, are all that the channel hears of, with their branches.
	Routes []string
	// Send makes one attempt. Its error holds no secret.
	Send func(ctx context.Context, a Alert) error
	// notice may be nil.
	notice func() string
}

// Notice tells of a setting that is out of date though sending works, or is "".
func (c Channel) Notice() string {
	if c.notice == nil {
		return ""
	}
	return c.notice()
}

const sendTimeout = 10 * time.Second

func (c Channel) attempt(ctx context.Context, a Alert) error {
	limited, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	err := c.Send(limited, a)
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		return fmt.Errorf("no answer within %v", sendTimeout)
	}
	return err
}

// sendError is a failed send, with what it means for the next one.
type sendError struct {
	text string
	// retryAfter is the pause that the service asked for.
	retryAfter time.Duration
	// permanent is for what will fail again until someone changes a setting.
	permanent bool
	// partial is for a message that some recipients got, which must not be sent again.
	partial bool
}

func (e sendError) Error() string { return e.text }

func asSendError(err error) sendError {
	if known, ok := errors.AsType[sendError](err); ok {
		return known
	}
	return sendError{text: err.Error()}
}

// Names returns what channels are called in logs and metrics: slack, slack-2 and so on.
func Names(channels []Channel) []string {
	names, seen := make([]string, len(channels)), map[string]int{}
	for i, c := range channels {
		seen[c.Type]++
		names[i] = numbered(c.Type, seen[c.Type])
	}
	return names
}

func numbered(name string, nth int) string {
	if nth == 1 {
		return name
	}
	return name + "-" + strconv.Itoa(nth)
}

// Result is how a send to one channel ended. Error is empty if it went well.
type Result struct {
	Channel string `json:"channel"`
	Error   string `json:"error,omitzero"`
	// Notice names a setting that is out of date.
	Notice string `json:"notice,omitzero"`
}

// SendNow tries every channel once, in parallel, and stores nothing.
func SendNow(ctx context.Context, channels []Channel, a Alert) []Result {
	a = a.bounded()
	results := make([]Result, len(channels))
	var sends sync.WaitGroup
	for i, name := range Names(channels) {
		sends.Go(func() {
			err := channels[i].attempt(ctx, a)
			results[i] = Result{Channel: name, Notice: channels[i].Notice()}
			if err != nil {
				results[i].Error = err.Error()
			}
		})
	}
	sends.Wait()
	return results
}

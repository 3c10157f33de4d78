package n8n

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// Search describes the run to find.
type Search struct {
	// Origin is the event, and the first of its attempts that counts.
	Origin Origin
	// Root, if known, is the execution that began the run, and saves the search for it.
	Root string
	// Since is a time before the run began.
	Since time.Time
}

// clockSlack allows for the clocks of two instances. n8n's own is read from its answers.
const clockSlack = 30 * time.Second

const maxRetryDepth = 50

// Newest returns the execution that began a run and, with its details, the one
// that tells how the run stands after any resumes. It returns ErrNotFound if there is none.
func (c *Client) Newest(ctx context.Context, s Search) (root string, newest Execution, err error) {
	// An execution that is itself a retry may have siblings that have done its work.
	for parent, depth := s.Root, 0; parent != "" && depth < maxRetryDepth; depth++ {
		x, err := c.Get(ctx, parent)
		if depth > 0 && errors.Is(err, ErrNotFound) {
			break
		}
		if err != nil {
			return "", Execution{}, err
		}
		s.Root, parent = x.Execution, x.RetryOf
		if !x.StartedAt.IsZero() {
			s.Since = x.StartedAt
		}
	}
	all, err := c.executionsSince(ctx, s.Since)
	if err != nil {
		return "", Execution{}, err
	}
	root = s.Root
	if root == "" {
		if root, err = c.findRoot(ctx, all, s.Origin); err != nil {
			return "", Execution{}, err
		}
	}
	newest, err = c.Get(ctx, tip(all, root))
	return root, newest, err
}

// executionsSince lists executions without their data, newest first.
func (c *Client) executionsSince(ctx context.Context, since time.Time) ([]Execution, error) {
	found := map[string]Execution{}
	// n8n lists queued and running executions only when asked for them. The order
	// follows an execution's life, in which a waiting one runs again.
	for _, status := range []string{"new", "running", "", "running"} {
		query := url.Values{"limit": {"250"}, "status": {status}}
		if status == "" {
			query = url.Values{"limit": {"250"}, "startedAfter": {since.Add(-clockSlack).UTC().Format(time.RFC3339)}}
		}
		for {
			page, date, err := c.call(ctx, http.MethodGet, "?"+query.Encode(), "")
			if errors.Is(err, ErrNotFound) || err == nil && !page.Get("data").IsArray() {
				// Taking this for "no executions" would resend what may be running.
				err = errors.New("the n8n URL does not lead to n8n's public API")
			}
			if err != nil {
				return nil, err
			}
			if behind := time.Since(date); status == "new" && !date.IsZero() && behind > 0 {
				since = since.Add(-behind)
			}
			for _, object := range page.Get("data").Array() {
				x := parseExecution(object)
				found[x.Execution] = x
			}
			if query.Set("cursor", page.Get("nextCursor").Str); query.Get("cursor") == "" {
				break
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Execution) int {
		return cmp.Or(len(b.Execution)-len(a.Execution), strings.Compare(b.Execution, a.Execution))
	}), nil
}

func (c *Client) findRoot(ctx context.Context, all []Execution, want Origin) (string, error) {
	// One unreadable execution must not hide the others, but it may be the one.
	missing := ErrNotFound
	for _, x := range all {
		if x.Mode != "webhook" {
			continue
		}
		origin, err := c.origin(ctx, x)
		switch {
		case errors.Is(err, ErrNotDone), ctx.Err() != nil:
			return "", cmp.Or(err, ctx.Err())
		case err != nil && !errors.Is(err, ErrNotFound):
			missing = err
		}
		if origin.Event == want.Event && origin.Attempt >= want.Attempt {
			return x.Execution, nil
		}
	}
	return "", missing
}

// tip follows a root's retries, whoever started them. A success or an
// unfinished one counts for more than a newer failure.
func tip(all []Execution, root string) string {
	family := map[string]bool{root: true}
	best := Execution{}
	best.Execution = root
	for _, x := range slices.Backward(all) {
		if !family[x.RetryOf] {
			continue
		}
		family[x.Execution] = true
		if best.State != StatusSuccess && (!best.Unfinished() || x.State == StatusSuccess) {
			best = x
		}
	}
	return best.Execution
}

// originCache spares a storm of failures from each reading all the others' executions.
type originCache struct {
	mu      sync.Mutex
	known   map[string]Origin
	reading singleflight.Group
}

const maxOrigins = 100_000

func (c *Client) origin(ctx context.Context, x Execution) (Origin, error) {
	cache := &c.origins
	// With the time, because ids start over in a new database.
	key := x.Execution + x.StartedAt.Format(time.RFC3339Nano)
	cache.mu.Lock()
	origin, known := cache.known[key]
	cache.mu.Unlock()
	if known {
		return origin, nil
	}
	read, err, _ := cache.reading.Do(key, func() (any, error) {
		detail, err := c.Get(ctx, x.Execution)
		if err != nil || detail.Origin.Event == "" && detail.Unfinished() {
			return Origin{}, err
		}
		cache.mu.Lock()
		defer cache.mu.Unlock()
		if cache.known == nil || len(cache.known) >= maxOrigins {
			cache.known = map[string]Origin{}
		}
		cache.known[key] = detail.Origin
		return detail.Origin, nil
	})
	return read.(Origin), err
}

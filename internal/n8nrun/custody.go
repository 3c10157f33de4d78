package n8nrun

import (
	"context"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

const (
	claimEvery = 10 * time.Second
	// claimFor outlasts the slowest look at n8n.
	claimFor = lookupTimeout + 3*claimEvery
	// unclaimedChecks gives an instance that follows a route the time to claim it.
	unclaimedChecks = 3
)

// custody ends the running events that no instance follows any more. Instances differ while a configuration
// is rolled out, so each claims the routes that it follows for as long as they have running events.
type custody struct {
	*Follower
	followed, others []*route.Route
	checked          time.Time
	// unclaimed counts, for each route, the checks in a row that found running events and no claim.
	unclaimed map[string]int
}

func (c *custody) check(ctx context.Context) {
	if time.Since(c.checked) < claimEvery {
		return
	}
	c.checked = time.Now()
	for _, r := range c.followed {
		if c.hasRunning(r) {
			c.claim(r)
		}
	}
	for _, r := range c.others {
		if !c.hasRunning(r) || c.isClaimed(r) {
			delete(c.unclaimed, r.Name)
		} else if c.unclaimed[r.Name]++; c.unclaimed[r.Name] >= unclaimedChecks {
			c.release(ctx, []*route.Route{r}, "the route's runs are no longer followed")
		}
	}
}

func claimKey(r *route.Route) idempotency.Digest { return idempotency.Sum("followed route", r.Name) }

func (c *custody) claim(r *route.Route) {
	for _, old := range []string{"claimed", ""} {
		if won, _ := claim(c.Client, store.Swap{Key: claimKey(r), Old: old, New: "claimed", TTL: claimFor}); won {
			return
		}
	}
}

func (c *custody) isClaimed(r *route.Route) bool {
	stored, err := load(c.Client, claimKey(r))
	return err != nil || stored != ""
}

// release takes a 2xx for the end of the run, as a route that isn't followed does.
func (f *Follower) release(ctx context.Context, routes []*route.Route, why string) {
	all := pages{store.Query{State: event.Running, Limit: busyPage}, map[string]string{}}
	for more := true; more && ctx.Err() == nil; more = len(all.before) > 0 {
		inParallel(f.nextPage(&all, routes), func(ev *event.Event) {
			r, class := f.Routes[ev.ID.Route()], retrypolicy.Delivered
			// Without a 2xx the next attempt asks n8n. If it can't, it would send the event beside its own run.
			if answered := ev.LastAttempt().Status != 0; !answered && f.mayHaveOne(r, ev) {
				class = retrypolicy.Running
			} else if !answered {
				class = retrypolicy.Interrupted
			}
			f.Deliverer.Conclude(r, ev, checked(class, why))
		})
	}
}

package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/monitor"
	"github.com/hookguard/hookguard/internal/store"
)

const storeFix = "Check that it runs and has memory and disk to spare. For Redis, also that the URL's host and port lead to the master, " +
	"that the user's ACL covers the prefix, and that wait_replicas replicas are connected."

func (c *Checkup) checkFiles(files []store.Damage) {
	for _, file := range files {
		if file.Unusable != nil {
			c.add("file", "", "", file.Unusable)
		} else if summary := file.Summary(); summary != "" {
			c.warn("file", "when "+file.Path+" was opened: "+summary, "Check its disk, and: caddy hookguard events --cause corrupt")
		}
	}
}

func (c *Checkup) checkStore(ctx context.Context, e *engine.Desk) {
	var routes []monitor.RouteStats
	if !c.try(ctx, "store", "takes reads and writes", storeFix, func(ctx context.Context) error {
		token := event.NewToken()
		_, err := e.Store.Swap(ctx, store.Swap{Key: idempotency.Sum("doctor", token), New: token, TTL: time.Second, Claim: true})
		if err == nil {
			routes, err = e.Monitor.RouteStats(ctx)
		}
		return err
	}) {
		return
	}
	c.checkInstances(ctx, e)
	if e.Moving() {
		c.warn("move", "the file store is being moved into Redis", "Keep the file, and start no further instance, until the log says that it is done.")
	}
	risks, err := e.Monitor.Risks(ctx)
	if err != nil {
		c.warn("durability", "the store doesn't tell its settings: "+err.Error(), "Check appendonly and maxmemory-policy by hand.")
	} else if len(risks) == 0 {
		c.add("durability", "none of the settings that the store shows is a risk", "", nil)
	}
	for _, risk := range risks {
		c.warn("durability", risk.What, risk.Fix)
	}
	for _, r := range routes {
		switch name := "route " + r.Name; {
		case !r.Configured:
			c.warn(name, fmt.Sprintf("is not configured, and holds %d events", r.Stranded()+r.Spooled), "Configure it again, or discard them.")
		case r.Paused:
			c.warn(name, "is paused", "caddy hookguard resume "+r.Name)
		case r.BreakerOpen:
			c.warn(name, "has an open breaker", "It closes by itself once the upstream answers a probe.")
		case r.States[event.Dead] > 0:
			c.warn(name, fmt.Sprintf("has dead letters: %d", r.States[event.Dead]), "caddy hookguard events --state dead --route "+r.Name)
		}
		for _, p := range r.Paths {
			if p.Paused {
				c.warn("route "+r.Name, "its path "+p.Name+" is paused", "Resume it with --path.")
			} else if p.BreakerOpen && !r.BreakerOpen {
				c.warn("route "+r.Name, "its path "+p.Name+" has an open breaker", "It closes by itself once its workflow answers a probe.")
			}
		}
	}
}

// checkInstances holds this configuration against those that use its store.
func (c *Checkup) checkInstances(ctx context.Context, e *engine.Desk) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	instances, err := e.Monitor.Roster.List(ctx)
	if stored, _ := e.Store.Routes(ctx); err == nil && e.Rehearsal && len(instances)+len(stored) == 0 {
		c.warn("store", "is empty, so it has none of the events and keys of any Redis that is in use", "If one is, check the URL, its database and the prefix.")
	}
	for _, name := range e.Routes.Names() {
		own := e.Routes[name].Identity
		if i := slices.IndexFunc(instances, func(i monitor.Instance) bool { return i.Routes[name] != "" && i.Routes[name] != own }); e.Rehearsal && i >= 0 {
			here, there := monitor.Contrast(own, instances[i].Routes[name])
			c.warn("route "+name, fmt.Sprintf("has %s, and %s has %s", here, instances[i].Name(), there), "Unless that is meant, undo it: copies of earlier events may run again.")
		} else if difference := instances.Difference(name); difference != "" {
			c.add("route "+name, "", "Give all instances the same configuration, or copies run again.", errors.New(difference))
		}
	}
}

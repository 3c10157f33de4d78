package alert

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/route"
)

// Audience is the channels that hear of the same routes.
type Audience struct {
	// ID is "" for those that hear of everything.
	ID     string
	Routes route.Set
}

func (c Channel) audience(routes route.Table) Audience {
	if len(c.Routes) == 0 {
		return Audience{}
	}
	return Audience{ID: shortHash(slices.Compact(slices.Sorted(slices.Values(c.Routes)))...), Routes: routes.Select(c.Routes)}
}

// Audiences returns each that the channels have, once.
func Audiences(channels []Channel, routes route.Table) (all []Audience) {
	for _, c := range channels {
		if a := c.audience(routes); !slices.ContainsFunc(all, func(known Audience) bool { return known.ID == a.ID }) {
			all = append(all, a)
		}
	}
	return all
}

// recipient is a channel as the ledger knows it.
type recipient struct {
	Audience
	// queue has the audience in its name, so that no change to the order of the channels gives one team's alerts to another.
	queue, channelType string
}

func recipientsOf(c Config) (all []recipient) {
	seen := map[string]int{}
	for _, channel := range c.Channels {
		r := recipient{Audience: channel.audience(c.Routes), queue: channel.Type, channelType: channel.Type}
		if r.ID != "" {
			r.queue += "@" + r.ID
		}
		seen[r.queue]++
		r.queue = numbered(r.queue, seen[r.queue])
		all = append(all, r)
	}
	return all
}

// Gaps finds what no channel hears of, and the routes that a channel names in vain.
func (c Config) Gaps() (gaps []notice.Notice) {
	audiences := Audiences(c.Channels, c.Routes)
	unheard := func(name string) bool {
		return len(audiences) > 0 && !slices.ContainsFunc(audiences, func(a Audience) bool { return a.Routes.Has(name) })
	}
	for _, name := range c.Routes.Names() {
		if unheard(name) && !c.Routes[name].BestEffort {
			gaps = append(gaps, notice.Notice{Route: name, What: "no alert channel hears of route " + name, Fix: "Add it to a channel's routes, or add a channel without routes."})
		}
	}
	if unheard("") {
		gaps = append(gaps, notice.Notice{What: "no alert channel hears of the store or of n8n's API", Fix: "Add a channel without routes."})
	}
	for i, name := range Names(c.Channels) {
		if unknown := c.Routes.Unknown(c.Channels[i].Routes); len(unknown) > 0 {
			gaps = append(gaps, notice.Notice{What: fmt.Sprintf("alert %s names routes that are not configured: %s", name, strings.Join(unknown, ", ")), Fix: "Correct its routes line."})
		}
	}
	return gaps
}

package console

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/monitor"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/retrypolicy"
)

type overviewPage struct {
	Routes     []routeCard
	N8nTrouble string
	// StoreDown is set if some routes could not be read, and StoreFailing if another call has just failed.
	StoreDown    string
	StoreFailing bool
	Spooled      int64
	Instances    monitor.Instances
	rights
}

type routeCard struct {
	monitor.RouteStats
	Dead, Held, InFlight, Running, Backlog int64
	Hour                                   monitor.Traffic
	Peak                                   int64
	Bars                                   []bar
	// Troubles says what keeps senders' events out.
	Troubles []string
	// Facts says who paused it, how fast it drains, and when its secrets matched.
	Facts     []string
	Unwell    bool
	TopCauses []retrypolicy.Cause
	TopErrors search.ErrorGroups
}

const (
	topCount = 3
	// topSample is how many of a route's newest dead letters its top errors come from.
	topSample = 1000
)

// bar is one minute of a chart that is 10 units wide for each minute, and chartHeight high.
type bar struct {
	monitor.Traffic
	At                   string
	X                    int
	Delivered, Failed, Y float64
	// RequestsY is where the line of requests passes.
	RequestsY float64
}

const chartHeight = 100

func (v visit) overview(url.Values) error {
	routes, err := admin.Stats(v.ctx, v.desk)
	page, status := overviewPage{N8nTrouble: v.desk.Runs.API.Trouble(), StoreFailing: v.desk.Monitor.StoreFailing()}, http.StatusOK
	for _, count := range v.desk.Monitor.Spooled(v.ctx) {
		page.Spooled += count
	}
	var shared admin.Shared
	if page.rights = v.rights(); len(routes) > 0 {
		shared = admin.ReadShared(v.ctx, v.desk)
	}
	page.Instances = shared.Instances
	for _, r := range routes {
		card, cardErr := v.card(r, shared.Of(v.ctx, r), page.StoreFailing)
		if page.Routes, err = append(page.Routes, card), cmp.Or(err, cardErr); cardErr != nil {
			break
		}
	}
	if err != nil {
		status, page.StoreDown = admin.Explain(v.desk.Log, err)
	}
	render(v, status, "overview", "Overview", page)
	return nil
}

func (v visit) card(r monitor.RouteStats, around admin.Circumstances, storeFailing bool) (c routeCard, err error) {
	c = routeCard{RouteStats: r, Dead: r.States[event.Dead], Held: r.States[event.Held], InFlight: r.States[event.Delivering]}
	c.Running, c.Backlog = r.States[event.Running], r.Undelivered()-r.States[event.Running]
	series := admin.Traffic(v.ctx, v.desk, r.Name)
	c.Troubles = series.Recent().Describe()
	c.draw(series[:])
	for _, silence := range v.desk.Monitor.Meter().Silent(r.Name) {
		c.Troubles = append(c.Troubles, "There has been "+silence)
	}
	if c.Facts = around.Describe(); around.InstancesDiffer != "" {
		c.Troubles = append(c.Troubles, "Instances identify its events differently, so copies can run again: "+around.InstancesDiffer)
	}
	if r.Spooled > 0 {
		c.Troubles = append(c.Troubles, fmt.Sprint("Events in the spool, which the store has yet to take: ", r.Spooled))
	}
	if c.Unwell = storeFailing || len(c.Troubles) > 0 || c.Dead > 0; c.Dead == 0 {
		return c, nil
	}
	c.TopCauses = slices.SortedFunc(maps.Keys(r.Causes), func(a, b retrypolicy.Cause) int {
		return cmp.Or(cmp.Compare(r.Causes[b], r.Causes[a]), cmp.Compare(a, b))
	})
	c.TopErrors, err = v.desk.Finder.Errors(v.ctx, search.Filter{Route: r.Name}, topSample)
	c.TopCauses, c.TopErrors.Groups = c.TopCauses[:min(len(c.TopCauses), topCount)], c.TopErrors.Groups[:min(len(c.TopErrors.Groups), topCount)]
	return c, err
}

func (c *routeCard) draw(series []monitor.Traffic) {
	for i := range series {
		minute := &series[i]
		minute.Requests += minute.Unauthorized + minute.Invalid // which never became arrivals
		c.Hour, c.Peak = c.Hour.Plus(*minute), max(c.Peak, minute.Attempts, minute.Requests)
	}
	scale := (chartHeight - 2) / float64(max(c.Peak, 1))
	for i, minute := range series {
		failed, delivered := scale*float64(minute.Failures), scale*float64(minute.Attempts-minute.Failures)
		c.Bars = append(c.Bars, bar{
			Traffic: minute, At: time.Now().UTC().Add(time.Duration(i+1-len(series)) * time.Minute).Format("15:04 UTC"), X: 10 * i,
			Delivered: delivered, Failed: failed, Y: chartHeight - delivered - failed, RequestsY: chartHeight - scale*float64(minute.Requests),
		})
	}
}

// DeliveredY is where the delivered part of the bar starts.
func (b bar) DeliveredY() float64 { return chartHeight - b.Delivered }

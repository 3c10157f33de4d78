package console

import (
	"net/http"
	"time"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/monitor"
)

type overviewPage struct {
	Routes     []routeCard
	N8nTrouble string
}

type routeCard struct {
	monitor.RouteStats
	Dead, Held, InFlight, Running, Backlog int64
	Hour                                   monitor.Traffic
	Peak                                   int64
	Bars                                   []bar
}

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

func (v visit) overview() error {
	routes, err := v.engine.Monitor.RouteStats(v.ctx)
	if err != nil {
		return err
	}
	cards := make([]routeCard, len(routes))
	for i, r := range routes {
		series, err := v.engine.Monitor.Traffic(v.ctx, r.Name)
		if err != nil {
			return err
		}
		cards[i] = routeCard{RouteStats: r, Dead: r.States[event.Dead], Held: r.States[event.Held], InFlight: r.States[event.Delivering]}
		cards[i].Running, cards[i].Backlog = r.States[event.Running], r.Undelivered()-r.States[event.Running]
		cards[i].draw(series[:])
	}
	render(v, http.StatusOK, "overview", "Overview", overviewPage{cards, v.engine.Runs.API.Trouble()})
	return nil
}

func (c *routeCard) draw(series []monitor.Traffic) {
	for _, minute := range series {
		c.Hour, c.Peak = c.Hour.Plus(minute), max(c.Peak, minute.Attempts, minute.Requests)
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

package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/pause"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/search"
)

// PauseOptions come with a pause or resume.
type PauseOptions struct {
	// Path, as in a URL, limits it to one path. It is nil for the whole route.
	Path *string `json:"path,omitzero"`
	// For is a duration, after which a pause ends by itself.
	For string `json:"for,omitzero"`
	// Rate is the attempts a second that the routes share once they go again, until their backlog is gone.
	Rate *float64 `json:"rate,omitzero"`
	Who  string   `json:"who,omitzero"`
	Note string   `json:"note,omitzero"`
}

// PauseRequest is for several routes: those that it names, or All.
type PauseRequest struct {
	Routes []string `json:"routes,omitzero"`
	All    bool     `json:"all,omitzero"`
	PauseOptions
}

// Paused is the answer for one route.
type Paused struct {
	Name   string    `json:"name"`
	Path   *string   `json:"path,omitzero"`
	Paused bool      `json:"paused"`
	Until  time.Time `json:"until,omitzero"`
	// Note says what it has left as it was.
	Note string `json:"note,omitzero"`
}

// PausedList is the answer to a PauseRequest.
type PausedList struct {
	Routes []Paused `json:"routes"`
}

func (a api) pauseOne(paused bool) func(*http.Request) (Paused, error) {
	return func(r *http.Request) (Paused, error) {
		options, err := decode[PauseOptions](r)
		query, queryErr := queryOf(r)
		if err = cmp.Or(err, queryErr); err != nil {
			return Paused{}, err
		}
		if query.Has("for") || query.Has("rate") {
			return Paused{}, problem.BadRequest("for and rate go in the JSON body")
		}
		if query.Has("path") {
			options.Path = new(query.Get("path"))
		}
		list, err := SetPaused(r.Context(), a.desk, PauseRequest{Routes: []string{r.PathValue("name")}, PauseOptions: options}, paused)
		if err != nil {
			return Paused{}, err
		}
		return list.Routes[0], nil
	}
}

func (a api) pauseSeveral(paused bool) func(*http.Request) (PausedList, error) {
	return func(r *http.Request) (PausedList, error) {
		request, err := decode[PauseRequest](r)
		if err == nil && r.URL.RawQuery != "" {
			err = problem.BadRequest("the options go in the JSON body")
		}
		if err != nil {
			return PausedList{}, err
		}
		return SetPaused(r.Context(), a.desk, request, paused)
	}
}

// ParseRate reads attempts a second, or a rate such as 30/m or 100/5m. It returns nil for "".
func ParseRate(text string) (*float64, error) {
	if text == "" {
		return nil, nil
	}
	number, period, _ := strings.Cut(text, "/")
	attempts, err := strconv.ParseFloat(number, 64)
	per, perErr := time.ParseDuration(cmp.Or(period, "1s"))
	if perErr != nil {
		per, perErr = time.ParseDuration("1" + period)
	}
	if rate := attempts / per.Seconds(); err == nil && perErr == nil && rate > 0 && rate <= pause.MaxRate {
		return &rate, nil
	}
	return nil, problem.BadRequest("rate: write attempts a second, such as 5 and up to %d, or a rate such as 30/m", pause.MaxRate)
}

func (r PauseRequest) order(paused bool) (o pause.Order, err error) {
	o = pause.Order{Routes: slices.Compact(slices.Sorted(slices.Values(r.Routes))), Note: r.Note, All: r.All}
	o.Who, err = checkRemark(r.Who, r.Note)
	if r.Path != nil && err == nil {
		o.Path, err = search.ParsePath(*r.Path)
	}
	if r.Rate != nil {
		o.Rate = *r.Rate
	}
	o.For, _ = search.ParseDuration(r.For)
	switch {
	case err != nil:
	case r.All == (len(r.Routes) > 0):
		err = problem.BadRequest("give either routes, or all")
	case r.All && r.Path != nil:
		err = problem.BadRequest("a path goes with the routes that have it, and not with all")
	case r.For != "" && (!paused || o.For < time.Second || o.For > pause.MaxFor):
		err = problem.BadRequest("for: it goes with a pause, and takes a duration from 1s to 30d, such as 10m")
	case r.Rate != nil && !(o.Rate >= pause.MinRate && o.Rate <= pause.MaxRate):
		err = problem.BadRequest("rate: it takes from %g to %d attempts a second", pause.MinRate, pause.MaxRate)
	case r.Rate != nil && paused && r.For == "":
		err = problem.BadRequest("rate: it goes with a resume, or with a pause that has a time")
	}
	return o, err
}

// SetPaused pauses or resumes routes, or one path of each.
func SetPaused(ctx context.Context, e *engine.Desk, r PauseRequest, paused bool) (list PausedList, _ error) {
	o, err := r.order(paused)
	switch {
	case err != nil:
		return list, err
	case r.All && !e.Grant.Acts():
		return list, access.ErrDenied
	case r.All:
		o.Routes = slices.DeleteFunc(e.Routes.Names(), func(name string) bool { return !e.Grant.ActsOn(name) })
	}
	if len(e.Routes.Unknown(o.Routes)) > 0 || len(o.Routes) == 0 {
		return list, operator.ErrNoRoute
	}
	if r.All && o.For > 0 {
		if o.Routes, list.Routes, err = sparePaused(ctx, e, o.Routes); err != nil || len(o.Routes) == 0 {
			return list, err
		}
	}
	result := Paused{Paused: paused}
	if r.Path != nil {
		result.Path = &o.Path.Name
	}
	if paused {
		result.Until, err = e.Pauses.Pause(ctx, o)
	} else {
		err = e.Pauses.Resume(ctx, o)
	}
	if err != nil {
		return list, err
	}
	for _, result.Name = range o.Routes {
		if paused {
			result.Note = noteBranches(e, result.Name, o.Routes, r.All)
		} else {
			result.Note = notePauses(ctx, e, result.Name)
		}
		list.Routes = append(list.Routes, result)
	}
	return list, nil
}

// sparePaused keeps a timed pause of everything from ending a pause that has its own reason.
func sparePaused(ctx context.Context, e *engine.Desk, names []string) (rest []string, spared []Paused, _ error) {
	plan, err := e.Pauses.Plan(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range names {
		stats, err := e.Store.Stats(ctx, name)
		if err != nil {
			return nil, nil, err
		}
		if hold, _ := plan.HoldOf(name, event.Path{}); stats.Paused && hold.Until.IsZero() {
			spared = append(spared, Paused{Name: name, Paused: true, Note: "It was paused already, and stays so until it is resumed."})
		} else {
			rest = append(rest, name)
		}
	}
	return rest, spared, nil
}

func noteBranches(e *engine.Desk, route string, paused []string, all bool) string {
	branches := slices.DeleteFunc(e.Routes.Names(), func(name string) bool {
		return all || e.Routes[name].BranchOf != route || slices.Contains(paused, name)
	})
	return listed("Its branches are routes of their own, and unless they are paused go on: ", branches)
}

func notePauses(ctx context.Context, e *engine.Desk, route string) string {
	stats, _ := e.Store.Stats(ctx, route) // the resume has taken effect all the same
	var paused []string
	if stats.Paused {
		paused = append(paused, "the whole route")
	}
	for _, p := range stats.Paths {
		if p.Paused {
			paused = append(paused, p.Name)
		}
	}
	return listed("Still paused: ", paused)
}

func listed(lead string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return lead + strings.Join(names, ", ")
}

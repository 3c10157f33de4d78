package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/search"
)

// Expect alerts when no new event has come for a time, and again when one comes.
type Expect struct {
	// How long a silence may last. Required.
	Within caddy.Duration `json:"within"`
	// Paths, each of which is watched by itself. Default: the route as a whole.
	Paths []string `json:"paths,omitempty"`
}

const maxExpectations = 100

func (p parser) expect(into *[]Expect) option {
	return func() error {
		*into = append(*into, Expect{})
		e := &(*into)[len(*into)-1]
		return p.then(p.duration(&e.Within), p.texts(&e.Paths))()
	}
}

func expectations(lines []Expect) (all []route.Expectation, err error) {
	for _, line := range lines {
		period := time.Duration(line.Within)
		if period < time.Second || period > maxDuration {
			return nil, errors.New("expect needs a duration from 1s to 10 years: write expect <duration> [<path>...]")
		}
		if len(line.Paths) == 0 {
			all = append(all, route.Expectation{Within: period})
		}
		for _, text := range line.Paths {
			path, err := search.ParsePath(text)
			if err != nil {
				return nil, fmt.Errorf("expect: %w", err)
			}
			all = append(all, route.Expectation{Path: path, Within: period})
		}
	}
	if len(all) > maxExpectations {
		return nil, fmt.Errorf("expect: a route watches at most %d paths", maxExpectations)
	}
	for i, e := range all {
		if slices.ContainsFunc(all[:i], func(other route.Expectation) bool { return other.Path == e.Path }) {
			return nil, fmt.Errorf("expect is given twice for %s: keep one", cmp.Or(e.Path.Name, "the whole route"))
		}
	}
	return all, nil
}

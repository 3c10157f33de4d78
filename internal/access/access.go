// Package access says which routes a user of the console may see and act on, and confines a store to that.
package access

import (
	"errors"
	"slices"

	"github.com/hookguard/hookguard/internal/route"
)

// ErrDenied refuses what a user may not do. What a user may not see is not refused, but isn't there.
var ErrDenied = errors.New("your access does not allow that")

// Rule lets a user see some routes and their branches, or with none named all.
type Rule struct {
	User   string
	Acts   bool
	Routes []string
}

// Grant is what one user may do. The nil Grant allows everything.
type Grant struct{ sees, actsOn []route.Set }

// GrantOf adds up a user's rules, and reports false if there is none. Without any rules, everybody may do everything.
func GrantOf(user string, rules []Rule, routes route.Table) (_ *Grant, admitted bool) {
	if len(rules) == 0 {
		return nil, true
	}
	g := new(Grant)
	for _, rule := range rules {
		if rule.User != user {
			continue
		}
		selected := routes.Select(rule.Routes)
		if g.sees = append(g.sees, selected); rule.Acts {
			g.actsOn = append(g.actsOn, selected)
		}
	}
	return g, len(g.sees) > 0
}

// Everything stands in a route's place for what belongs to none, or to all, such as the store's files.
const Everything = ""

func anyHas(sets []route.Set, name string) bool {
	return slices.ContainsFunc(sets, func(s route.Set) bool { return s.Has(name) })
}

// Sees reports whether the user may know of a route.
func (g *Grant) Sees(route string) bool { return g == nil || anyHas(g.sees, route) }

// ActsOn reports whether the user may change a route or its events.
func (g *Grant) ActsOn(route string) bool { return g == nil || anyHas(g.actsOn, route) }

// Acts reports whether the user may change anything.
func (g *Grant) Acts() bool { return g == nil || len(g.actsOn) > 0 }

// Permit returns ErrDenied unless the user acts on the route.
func (g *Grant) Permit(route string) error {
	if !g.ActsOn(route) {
		return ErrDenied
	}
	return nil
}

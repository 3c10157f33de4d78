package route

import (
	"maps"
	"slices"
)

// Set is some routes, by name. The nil Set has all, and also what belongs to none, which goes by the name "".
type Set map[string]bool

// Has reports whether a route is in the set.
func (s Set) Has(name string) bool { return s == nil || s[name] }

// Select returns the named routes with their branches, or with no name all.
func (t Table) Select(names []string) Set {
	if len(names) == 0 {
		return nil
	}
	s := Set{}
	for _, name := range names {
		s[name] = true
	}
	for name, r := range t {
		if r.BranchOf != "" && slices.Contains(names, r.BranchOf) {
			s[name] = true
		}
	}
	return s
}

// Names lists the routes in order.
func (t Table) Names() []string { return slices.Sorted(maps.Keys(t)) }

// Unknown returns those of the names that no route has.
func (t Table) Unknown(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return t[name] != nil })
}

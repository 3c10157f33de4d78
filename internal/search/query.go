package search

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hookguard/hookguard/internal/problem"
)

// ParseFields reads a query whose parameters are all among the fields. Only route may be given twice.
func ParseFields(query url.Values, fields map[string]*string) error {
	for name, field := range fields {
		*field = query.Get(name)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch values := query[name]; {
		case fields[name] == nil:
			return problem.BadRequest("%q is not a filter: use %s", name, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		case name == "route":
			*fields[name] = strings.Join(values, ",")
		case len(slices.Compact(slices.Clone(values))) > 1:
			return problem.BadRequest("%s is given twice, and only route can be: keep one", name)
		}
	}
	return nil
}

// ValuesOf returns what ParseFields reads.
func ValuesOf(fields map[string]*string) url.Values {
	values := url.Values{}
	for name, field := range fields {
		if *field != "" {
			values.Set(name, *field)
		}
	}
	return values
}

func parsePageFields(query url.Values, fields map[string]*string) (limit int, err error) {
	var given string
	fields["limit"] = &given
	if err := ParseFields(query, fields); err != nil || given == "" {
		return 0, err
	}
	if limit, err = strconv.Atoi(given); err != nil || limit < 1 || limit > MaxLimit {
		return 0, problem.BadRequest("limit: %q is not a number from 1 to %d", given, MaxLimit)
	}
	return limit, nil
}

func pageValues(fields map[string]*string, limit int) url.Values {
	values := ValuesOf(fields)
	if limit > 0 {
		values.Set("limit", strconv.Itoa(limit))
	}
	return values
}

package testkit

import (
	"slices"
	"strconv"
	"strings"
)

// Metrics returns the admin endpoint's /metrics page.
func (c *Caddy) Metrics() string {
	c.t.Helper()
	return c.adminGet("/metrics").Body
}

// Metric sums the series of a name that have all the labels, written as `route="n8n"`.
func (c *Caddy) Metric(name string, labels ...string) float64 {
	c.t.Helper()
	var sum float64
	for line := range strings.Lines(c.Metrics()) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") {
			continue
		}
		if slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			continue
		}
		fields := strings.Fields(line)
		value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
		must(c.t, err)
		sum += value
	}
	return sum
}

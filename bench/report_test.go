package bench

import (
	"flag"
	"fmt"
	"slices"
	"strings"
)

var rounds = flag.Int("rounds", 3, "rounds of each case")

// alternate measures every case once in each round, so that a drift of the machine touches all alike.
func alternate[Case, Result any](cases []Case, measure func(Case) Result) [][]Result {
	results := make([][]Result, len(cases))
	for range *rounds {
		for i, c := range cases {
			results[i] = append(results[i], measure(c))
		}
	}
	return results
}

func median[Result any](results []Result, figure func(Result) float64) float64 {
	var figures []float64
	for _, result := range results {
		figures = append(figures, figure(result))
	}
	slices.Sort(figures)
	return (figures[len(figures)/2] + figures[(len(figures)-1)/2]) / 2
}

// heading starts a Markdown table.
func heading(columns ...string) {
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat(" --- |", len(columns)))
}

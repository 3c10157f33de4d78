package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/report"
)

func reportCommand(target Target) *cobra.Command {
	var (
		query admin.ReportQuery
		asCSV bool
	)
	cmd := &cobra.Command{
		Use:     "report",
		Short:   "Shows each route's totals for a month, or for other whole days in UTC",
		Example: "  caddy hookguard report --route acme --month 2030-01 --csv > acme.csv",
		Args:    cobra.NoArgs,
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, _ []string) error {
			if asJSON, _ := cmd.Flags().GetBool("json"); asJSON && asCSV {
				return errors.New("give --csv or --json, and not both")
			}
			// An empty one would give a client the figures of all.
			if err := checkNotEmpty(cmd, "route", "month", "since", "until"); err != nil {
				return err
			}
			r, err := call[report.Report](api, http.MethodGet, "/report?"+query.Values().Encode(), none{})
			if err != nil {
				return err
			}
			if r.Note != "" {
				fmt.Fprintln(cmd.ErrOrStderr(), r.Note)
			}
			if asCSV {
				return r.WriteCSV(cmd.OutOrStdout())
			}
			return show(cmd, r, func(w io.Writer) {
				rows := r.Table()
				for i, name := range rows[0] {
					rows[0][i] = strings.ToUpper(strings.NewReplacer("name", "route", "_", " ").Replace(name))
				}
				fmt.Fprintln(w, r.Days())
				table(w, rows)
			})
		}),
	}
	flags := cmd.Flags()
	routeFlag(cmd, &query.Route)
	flags.StringVar(&query.Month, "month", "", "This month, such as 2030-01. The default is the present one")
	flags.StringVar(&query.Since, "since", "", "From this day on, such as 2030-01-15 or 7d")
	flags.StringVar(&query.Until, "until", "", "Up to, and without, this day")
	flags.BoolVar(&asCSV, "csv", false, "Print CSV")
	onlyOnce(cmd, "month", "since", "until")
	return cmd
}

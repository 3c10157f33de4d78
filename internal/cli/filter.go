package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/search"
)

func filterFlags(cmd *cobra.Command, f *search.Filter) {
	flags := cmd.Flags()
	flags.StringVar((*string)(&f.State), "state", "", fmt.Sprint("One of ", search.States))
	flags.StringVar((*string)(&f.Cause), "cause", "", "Only dead letters with this cause")
	flags.StringVar(&f.PartOf, "part-of", "", "Only the parts of this split request")
	flags.StringVar(&f.Path, "path", "", "Only this path, such as /webhook/orders")
	flags.StringVar(&f.Text, "text", "", "Only bodies with this text, in any letter case")
	flags.StringVar(&f.Error, "error", "", "Only this group of like errors, as the command errors lists them")
	onlyOnce(cmd, "state", "cause", "part-of", "path", "text", "error")
	commonFilterFlags(cmd, f)
}

// commonFilterFlags adds those that select decisions too.
func commonFilterFlags(cmd *cobra.Command, f *search.Filter) {
	flags := cmd.Flags()
	routeFlag(cmd, &f.Route)
	flags.StringVar(&f.Key, "key", "", "Only this key")
	flags.Var((*localTime)(&f.Since), "since", "Since a duration ago, such as 2h or 7d, or a local time, such as 2030-01-31 or '2030-01-31 09:00'")
	flags.Var((*localTime)(&f.Until), "until", "Before such a time")
	onlyOnce(cmd, "key", "since", "until")
}

func routeFlag(cmd *cobra.Command, routes *string) {
	cmd.Flags().Var((*routeList)(routes), "route", "Only this route. It may be given several times")
}

// routeList is a flag whose values add up, as in search.Filter.Route.
type routeList string

func (l *routeList) String() string { return string(*l) }
func (*routeList) Type() string     { return "string" }

func (l *routeList) Set(name string) error {
	if *l != "" {
		name = string(*l) + "," + name
	}
	*l = routeList(name)
	return nil
}

// localTime is a flag whose time is in the zone in which times are printed.
type localTime string

func (t *localTime) String() string { return string(*t) }
func (*localTime) Type() string     { return "time" }

func (t *localTime) Set(text string) error {
	*t = localTime(search.InZone(text, time.Local))
	return nil
}

func pageFlags(cmd *cobra.Command, p *search.Page) {
	cmd.Flags().IntVar(&p.Limit, "limit", 0, "How many, if not 100")
	cmd.Flags().StringVar(&p.Cursor, "cursor", "", "Where the page before ended")
}

func printNext(w io.Writer, next *string) {
	if next != nil {
		fmt.Fprintln(w, "For more, add --cursor", *next)
	}
}

// list prints rows under their heading, or else says that there are none.
func list(w io.Writer, rows [][]string, none string) {
	if len(rows) == 1 {
		fmt.Fprintln(w, strings.TrimSpace(none))
	} else {
		table(w, rows)
	}
}

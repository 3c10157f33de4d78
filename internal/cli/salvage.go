package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/redact"
	"github.com/hookguard/hookguard/internal/store/filestore"
)

func salvageCommand(target Target) *cobra.Command {
	return &cobra.Command{
		Use:   "salvage [<file> [<new file>]]",
		Short: "Copies what is whole out of a damaged file store or spool",
		Long: `Copies what is whole out of a damaged file store or spool, and says what is not.

The file is the default store unless you name another, and is never changed. The new file is
<file>.salvaged unless you name another. An event of which a part is lost, or may be out of
date, is a dead letter with the cause corrupt there.

Leave Caddy running: it lets go of a file that it can't use, and holds the results of attempts
that it could not store. Afterwards put the new file in the old one's place,
and run: caddy reload --force

Exits with 2 if any event could not be copied whole.`,
		Args: cobra.MaximumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			args = append(args, "", "")
			from := cmp.Or(args[0], target.DefaultFile())
			into := cmp.Or(args[1], from+".salvaged")
			report, err := filestore.Salvage(cmd.Context(), from, into)
			if err != nil {
				return err
			}
			err = show(cmd, report, func(w io.Writer) { describeSalvage(w, report, from, into) })
			if !report.Complete() {
				return errUnwell
			}
			return err
		},
	}
}

func describeSalvage(w io.Writer, report filestore.Salvaged, from, into string) {
	if len(report.Damage) == 0 {
		fmt.Fprintf(w, "No damage was found in %s.\n", from)
	}
	const maxShown = 10
	for _, damage := range report.Damage[:min(len(report.Damage), maxShown)] {
		fmt.Fprintln(w, "Damage:", damage)
	}
	if more := len(report.Damage) - maxShown; more > 0 {
		fmt.Fprintf(w, "Damage: and %d more\n", more)
	}
	routes, events := [][]string{{"ROUTE", "WHOLE", "REPLAYABLE", "BROKEN", "MISSING", "KEYS"}}, [][]string{{"DAMAGED EVENT", "KEY", "LOST OR IN DOUBT", "THEN"}}
	for _, r := range report.Routes {
		missing := "unknown"
		if r.Missing != nil {
			missing = fmt.Sprint(*r.Missing)
		}
		replayable := 0
		for _, ev := range r.Damaged {
			then := "discard it, and have it sent again"
			if ev.Replayable {
				then = "replay it, unless it has run"
				replayable++
			}
			events = append(events, []string{string(ev.ID), redact.Cut(ev.Key, 40), strings.Join(ev.Parts, ", "), then})
		}
		routes = append(routes, []string{r.Name, fmt.Sprint(r.Whole), fmt.Sprint(replayable), fmt.Sprint(len(r.Damaged) - replayable), missing, fmt.Sprint(r.Keys)})
	}
	if len(events) > 1 {
		fmt.Fprintln(w)
		table(w, events)
	}
	fmt.Fprintln(w)
	table(w, routes)
	if len(report.Routes) == 0 {
		fmt.Fprintln(w, "No event or key could be read.")
	}
	for _, r := range report.Routes {
		if r.InFlight > 0 {
			fmt.Fprintf(w, "\nOn %s, %d of the whole events were in flight. A Caddy that still runs has their results. After a restart they count as failed attempts that may have run.\n", r.Name, r.InFlight)
		}
	}
	if report.Uncounted {
		fmt.Fprintln(w, "\nThe file's newest counts are lost, so more events may be missing, and a pause may be gone. Compare with what your senders sent.")
	}
	fmt.Fprintf(w, "\nWrote %[2]s. To use it:\n  mv %[1]s %[1]s.damaged\n  mv %[2]s %[1]s\n  caddy reload --force\n", from, into)
}

package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/readable"
)

func getEvent(api Transport, id string) (event.View, error) {
	return call[event.View](api, http.MethodGet, "/events/"+url.PathEscape(id), none{})
}

func showCommand(target Target) *cobra.Command {
	var bodyOnly, first bool
	cmd := &cobra.Command{
		Use:   "show <id>",
		Short: "Shows an event with its attempts, verdict and body",
		Args:  cobra.ExactArgs(1),
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, args []string) error {
			if bodyOnly || first {
				return copyBody(cmd.OutOrStdout(), api, args[0], first)
			}
			ev, err := getEvent(api, args[0])
			if err != nil {
				return err
			}
			return show(cmd, ev, func(w io.Writer) {
				describe(w, ev)
				describeContent(w, ev)
			})
		}),
	}
	cmd.Flags().BoolVar(&bodyOnly, "body", false, "Write only the body, byte for byte, for a file or a pipe")
	cmd.Flags().BoolVar(&first, "first-body", false, "The same for the body as it came, before any amendment")
	return cmd
}

func copyBody(w io.Writer, api Transport, id string, first bool) error {
	response, err := open(api, http.MethodGet, "/events/"+url.PathEscape(id)+"/body?first="+strconv.FormatBool(first), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(w, response.Body)
	return err
}

func describe(w io.Writer, ev event.View) {
	var facts [][]string
	add := func(name, value string) {
		if value != "" {
			facts = append(facts, []string{name, value})
		}
	}
	add("Event", string(ev.ID))
	add("Key", ev.Key)
	add("State", string(ev.State))
	add("Version", ev.Version)
	add("Warning", ev.Warning)
	if ev.Waiting {
		add("Run", "waits in n8n")
	}
	add("Cause", string(ev.Cause))
	add("Why", ev.Why)
	add("Behind", string(ev.Behind))
	add("Group", ev.Group)
	add("Batch", string(ev.Batch))
	for _, id := range ev.Members {
		add("Member", string(id))
	}
	if p := ev.Part; p.Count > 0 {
		add("Part", fmt.Sprintf("%d of %d; list them with: events --part-of %s", p.Number, p.Count, p.Original))
	}
	for _, id := range ev.Copies {
		add("Copy", string(id))
	}
	add("Copy of", string(ev.CopyOf))
	add("Conflicts with", string(ev.ConflictsWith))
	for _, id := range ev.Conflicts {
		add("Conflict", string(id))
	}
	add("Damaged", strings.Join(ev.Damaged, ", "))
	if ev.Superseded {
		add("Superseded", "another event with its key has run since")
	}
	add("Received", clock(ev.ReceivedAt))
	if !ev.EndedAt.IsZero() {
		add("Ended", clock(ev.EndedAt))
	}
	add("Request", strings.TrimSpace(ev.Request.Method+" "+ev.Request.Host+ev.Request.URI))
	if first := ev.FirstRequest; first != nil {
		add("Came as", first.Method+" "+first.Host+first.URI)
	}
	add("Workflow", cmp.Or(ev.N8n.WorkflowName, ev.N8n.Workflow))
	add("Node", ev.N8n.Node)
	add("Execution", ev.N8n.Execution)
	add("Error", ev.LastError())
	add("Details", ev.N8n.Details)
	add("Error group", ev.ErrorGroup)
	if v := ev.Verdict; v != nil {
		add("Verdict", fmt.Sprintf("%s, confidence %g: %s", v.Category, v.Confidence, v.Reason))
	}
	add("Tried", ev.Tried)
	if ev.Replay != nil && ev.State == event.Dead {
		add("Replay", ev.Replay.Says)
	}
	for _, d := range ev.Decisions {
		add("Decision", fmt.Sprintf("%s by %s at %s %s", d.Action, d.Who, clock(d.At), strings.Join(slices.DeleteFunc(append(d.Changed, string(d.Category), d.Note), isEmpty), " ")))
	}
	table(w, facts)
	if len(ev.Attempts) > 0 {
		rows := [][]string{{"AT", "VIA", "OUTCOME", "STATUS", "TOOK", "ERROR"}}
		for _, a := range ev.Attempts {
			status := "-"
			if a.Status != 0 {
				status = fmt.Sprint(a.Status)
			}
			rows = append(rows, []string{clock(a.At), string(a.Via), string(a.Outcome), status, fmt.Sprint(a.DurationMS, " ms"), a.Error})
		}
		fmt.Fprintln(w)
		table(w, rows)
	}
}

func isEmpty(text string) bool { return text == "" }

const maxShown = 16 << 10

func describeContent(w io.Writer, ev event.View) {
	if c := ev.Comparison; c != nil {
		rows := [][]string{{"DIFFERS AT", "THE FIRST HAS", "THIS ONE HAS"}}
		for _, d := range c.Differences {
			rows = append(rows, []string{d.At, d.First, d.This})
		}
		fmt.Fprintln(w)
		if list(w, rows, "The two bodies read the same. Their methods, their files or their encoding may differ."); c.More > 0 {
			fmt.Fprintf(w, "There are %d more differences.\n", c.More)
		}
	}
	printBody := func(body readable.Excerpt, whole string) {
		if fmt.Fprintln(w, body.Text); body.Of > 0 {
			fmt.Fprintf(w, "This is cut short, and has %d bytes. For all of it, add %s.\n", body.Of, whole)
		}
	}
	if !ev.BodyGone {
		fmt.Fprintln(w)
		printBody(ev.Request.Readable(maxShown), "--body")
	}
	if ev.Reply != nil {
		fmt.Fprintf(w, "\nStored reply, with status %d:\n", ev.Reply.Status)
		printBody(ev.Reply.Readable(maxShown), "--json")
	}
}

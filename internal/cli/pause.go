package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
)

func pauseCommand(target Target, action event.Action) *cobra.Command {
	var (
		request    admin.PauseRequest
		path, rate string
	)
	cmd := &cobra.Command{
		Use: string(action) + " [<route>...]", Short: "Lets paused routes deliver again", Example: "  caddy hookguard resume --all --rate 5",
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, routes []string) (err error) {
			if request.Routes = routes; request.All == (len(routes) > 0) {
				return errors.New("give either routes, or --all")
			}
			if cmd.Flags().Changed("path") {
				request.Path = &path
			}
			if err := checkNotEmpty(cmd, "for", "rate"); err != nil {
				return err
			}
			if request.Rate, err = admin.ParseRate(rate); err != nil {
				return err
			}
			if !request.All && request.For == "" && request.Rate == nil {
				return pauseEach(cmd, api, action, request)
			}
			list, err := call[admin.PausedList](api, http.MethodPost, "/routes/"+string(action), request)
			if err != nil {
				return err
			}
			return show(cmd, list, func(w io.Writer) {
				for _, result := range list.Routes {
					describePaused(w, action, result)
				}
				if request.Rate != nil {
					fmt.Fprintf(w, "They share %.4g attempts a second until their backlog is gone.\n", *request.Rate)
				}
			})
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&request.All, "all", false, "Every route and branch")
	flags.StringVar(&path, "path", "", "Only this path, such as /webhook/orders")
	flags.StringVar(&rate, "rate", "", "Attempts a second, or as in 30/m, that the routes share once they go again, until their backlog is gone")
	remarkFlags(cmd, &request.Who, &request.Note)
	if action == event.Pause {
		cmd.Short, cmd.Example = "Has routes accept events and hold them. Attempts in flight finish", `  caddy hookguard pause --all --for 10m --note "n8n upgrade"`
		flags.StringVar(&request.For, "for", "", "Resume by itself after this long, such as 10m")
	}
	onlyOnce(cmd, "path")
	return cmd
}

// pauseEach is for routes that share nothing.
func pauseEach(cmd *cobra.Command, api Transport, action event.Action, request admin.PauseRequest) error {
	for _, route := range request.Routes {
		result, err := call[admin.Paused](api, http.MethodPost, "/routes/"+url.PathEscape(route)+"/"+string(action), request.PauseOptions)
		if err == nil {
			err = show(cmd, result, func(w io.Writer) { describePaused(w, action, result) })
		}
		if err != nil {
			return fmt.Errorf("%s: %w", route, err)
		}
	}
	return nil
}

func describePaused(w io.Writer, action event.Action, result admin.Paused) {
	what, until := result.Name, ""
	if result.Path != nil {
		what = "path " + *result.Path + " of " + what
	}
	if !result.Until.IsZero() {
		until = " until " + clock(result.Until)
	}
	fmt.Fprintf(w, "%s is %s%s\n", what, action.Done(), until)
	if result.Note != "" {
		fmt.Fprintln(w, result.Note)
	}
}

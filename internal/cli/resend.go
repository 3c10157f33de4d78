package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/operator"
)

func resendCommand(target Target) *cobra.Command {
	var options admin.ResendOptions
	cmd := &cobra.Command{
		Use:   "resend <id>... --to <url>",
		Short: "Sends stored requests elsewhere, and changes nothing",
		Long: "Has Caddy send stored requests to a URL, once each, with their senders' headers and credentials.\n" +
			"A request keeps its path and its query, unless the URL has its own. It fails unless every answer is a 2xx.",
		Example: "  caddy hookguard resend <id> --to http://localhost:5678/webhook-test/orders",
		Args:    cobra.MinimumNArgs(1),
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, ids []string) error {
			if options.To == "" {
				return errors.New("say where to send them, with --to <url>")
			}
			return eachID(ids, func(id string) error { return resendOne(cmd, api, id, options) })
		}),
	}
	cmd.Flags().StringVar(&options.To, "to", "", "The URL, as Caddy reaches it")
	return cmd
}

func resendOne(cmd *cobra.Command, api Transport, id string, options admin.ResendOptions) error {
	result, err := call[operator.Resent](api, http.MethodPost, "/events/"+url.PathEscape(id)+"/resend", options)
	if err != nil {
		return err
	}
	err = show(cmd, result, func(w io.Writer) {
		if result.Status != 0 {
			fmt.Fprintln(w, strings.TrimSpace(fmt.Sprintf("%s got %d in %d ms\n%s", result.ID, result.Status, result.DurationMS, result.Reply)))
		}
	})
	if result.Status/100 != 2 || result.Error != "" {
		return errors.New(cmp.Or(result.Error, "the answer is no success"))
	}
	return err
}

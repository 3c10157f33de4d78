package cli

import (
	"io"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/admin"
)

func doctorCommand(target Target) *cobra.Command {
	var options admin.CheckupOptions
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Checks the store, upstreams, n8n and its workflows, the model and alert channels",
		Long:  "Checks the store, upstreams, n8n and its workflows, the model and alert channels.\n\n" + probesHelp,
		Args:  cobra.NoArgs,
		RunE: run(target.Checked, func(cmd *cobra.Command, api Transport, _ []string) error {
			checkup, err := call[admin.Checkup](api, http.MethodPost, "/doctor", options)
			if err != nil {
				return err
			}
			var rows [][]string
			for _, c := range checkup.Checks {
				rows = append(rows, []string{string(c.Health), c.Name, c.Detail})
				if c.Fix != "" {
					rows = append(rows, []string{" ", " ", "Fix: " + c.Fix})
				}
			}
			err = show(cmd, checkup, func(w io.Writer) { table(w, rows) })
			if slices.ContainsFunc(checkup.Checks, func(c admin.Check) bool { return c.Health == admin.Failing }) {
				return errUnwell
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&options.Quiet, "quiet", false, "Send no test message to the alert channels")
	return cmd
}

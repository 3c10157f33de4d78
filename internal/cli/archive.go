package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/backup"
)

func backupCommand(target Target) *cobra.Command {
	return &cobra.Command{
		Use:   "backup <file>",
		Short: "Writes all that the store holds to a file, while Caddy runs",
		Long:  "Writes all that the store holds to a file, while Caddy runs. An older file is replaced only by a whole backup.\nThe file has bodies and senders' credentials in clear.",
		Args:  cobra.ExactArgs(1),
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, args []string) error {
			contents, err := saveBackup(api, args[0])
			if err != nil {
				return err
			}
			return show(cmd, contents, func(w io.Writer) { fmt.Fprintf(w, "%s has %s.\n", args[0], describeContents(contents)) })
		}),
	}
}

// checkReplaceable keeps a slip of the hand from replacing the store itself, or any other file that is no backup.
func checkReplaceable(name string) error {
	if name == "-" {
		return errors.New("a backup is checked before it is kept, and so goes to a file: name one")
	}
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	}
	if err == nil && info.Mode().IsRegular() {
		var old *os.File
		if old, err = os.Open(name); err == nil {
			defer old.Close()
			if _, err := backup.Version(old); err == nil {
				return nil
			}
		}
	}
	return cmp.Or(err, fmt.Errorf("%s is there already, and is not a backup: name another file", name))
}

func saveBackup(api Transport, name string) (contents backup.Contents, _ error) {
	if err := checkReplaceable(name); err != nil {
		return contents, err
	}
	partial, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".partial-")
	if err != nil {
		return contents, err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	response, err := open(api, http.MethodGet, "/backup", nil)
	if err != nil {
		return contents, err
	}
	defer response.Body.Close()
	size, err := io.Copy(partial, response.Body)
	if cause := response.Trailer.Get(admin.TrailerError); cause != "" {
		err = answerError{Status: http.StatusServiceUnavailable, Detail: cause}
	}
	if err != nil {
		return contents, fmt.Errorf("the backup has broken off, and is not kept: %w", err)
	}
	file, err := backup.Open(partial, size)
	if err == nil {
		contents, err = file.Contents()
	}
	if err = errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return contents, err
	}
	return contents, os.Rename(partial.Name(), name)
}

func describeContents(c backup.Contents) string {
	return fmt.Sprintf("%d events, of which %d are not finished, %d keys and %d decisions, from %s", c.Events, c.Unfinished, c.Keys, c.Decisions, clock(c.Began))
}

func restoreCommand(target Target) *cobra.Command {
	return &cobra.Command{
		Use:   "restore <file>",
		Short: "Restores a backup into the empty store of a running Caddy",
		Long: "Restores a backup into the empty store of a running Caddy, before senders reach it.\n" +
			"Events that were waiting at the time of the backup are delivered. If they may have run since, pause their routes first.",
		Args: cobra.ExactArgs(1),
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			// Caddy checks it too, but only once all of it has arrived.
			info, err := file.Stat()
			if err == nil {
				_, err = backup.Open(file, info.Size())
			}
			if err != nil {
				return err
			}
			contents, err := upload[backup.Contents](api, http.MethodPost, "/restore", file)
			if err != nil {
				return err
			}
			return show(cmd, contents, func(w io.Writer) { fmt.Fprintf(w, "Restored %s.\n", describeContents(contents)) })
		}),
	}
}

func compactCommand(target Target) *cobra.Command {
	return &cobra.Command{
		Use:   "compact",
		Short: "Gives the store's free space back, with all that was erased, while Caddy runs",
		Args:  cobra.NoArgs,
		RunE: run(target.Running, func(cmd *cobra.Command, api Transport, _ []string) error {
			done, err := call[admin.Compaction](api, http.MethodPost, "/compact", none{})
			if err != nil {
				return err
			}
			return show(cmd, done, func(w io.Writer) {
				for _, file := range done.Files {
					sizes := ""
					if file.BytesBefore > 0 {
						sizes = fmt.Sprintf(", from %s to %s", humanize.IBytes(uint64(file.BytesBefore)), humanize.IBytes(uint64(file.BytesAfter)))
					}
					fmt.Fprintln(w, strings.TrimSpace(fmt.Sprintf("%s is compacted%s. %s", file.Name, sizes, file.Note)))
				}
			})
		}),
	}
}

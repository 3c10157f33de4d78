//go:build !windows

package filestore

import (
	"errors"
	"os"
)

// syncDir makes a new file's name survive a power cut.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

//go:build chaos

package testkit

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	disk := NewDisk(t)
	file, err := os.Create(filepath.Join(disk.Dir, "file"))
	require.NoError(t, err)
	_, err = file.WriteString("synced")
	require.NoError(t, err)
	require.NoError(t, file.Sync())
	_, err = file.WriteAt([]byte("only written"), 0)
	require.NoError(t, err)
	require.NoError(t, file.Close())
	require.NoError(t, os.Mkdir(filepath.Join(disk.Dir, "new"), 0o700))

	disk.CutPower()

	kept, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	require.Equal(t, "synced", string(kept))
	require.NoDirExists(t, filepath.Join(disk.Dir, "new"))
}

// It calls only the guard, so a broken one shuts nothing down.
func TestPowerCutIsOnlyForItsOwnDisk(t *testing.T) {
	disk, other := NewDisk(t), NewDisk(t)
	check := func(path string) error {
		dir, err := os.Open(path)
		require.NoError(t, err)
		defer dir.Close()
		return disk.checkOwn(dir)
	}
	require.NoError(t, check(disk.Dir))
	require.ErrorContains(t, check(other.Dir), "its power stays on")
	disk.unmount()
	require.ErrorContains(t, check(disk.Dir), "its power stays on")
}

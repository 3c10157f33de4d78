//go:build chaos

package chaos

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/testkit"
)

// TestNoFsyncLedger is the control: the ledger must catch a store that doesn't fsync, and only a power cut can.
func TestNoFsyncLedger(t *testing.T) {
	const option = "NoFreelistSync: true"
	noFsync := testkit.PatchedBinary(t, "internal/store/filestore/database.go", option, option+", NoSync: true")
	lazyRedis := oneRedis(slices.Concat(testkit.Durable, []string{"--appendfsync", "no"})...)
	ledger(t, []setUp{
		{name: "file_no_fsync_killed", stores: fileStore, binary: noFsync, mix: plainMix, check: allRun, faults: []fault{killCaddy, withBacklog(killCaddy)}},
		{name: "file_no_fsync", stores: fileStore, binary: noFsync, mix: plainMix, check: someLost, faults: powerFaults},
		{name: "redis_no_fsync_killed", stores: lazyRedis, mix: plainMix, check: allRun, faults: []fault{killRedis, withBacklog(killRedis)}},
		{name: "redis_no_fsync", stores: lazyRedis, mix: plainMix, check: someLost, faults: powerFaults},
	}, promiseColumns)
}

// A new store's file and directories are at risk until something syncs them.
func TestPowerCutAfterFirstStart(t *testing.T) {
	for _, store := range []struct {
		name, file string
		stores     func(*rig) []string
	}{
		{"file", "caddy/hookguard/events.db", fileStore},
		{"redis", "appendonlydir/appendonly.aof.manifest", oneRedis(testkit.Durable...)},
	} {
		start := func(t *testing.T) *rig {
			return startRig(t, setUp{stores: store.stores, mix: plainMix, faults: powerFaults}, 1, rand.New(rand.NewPCG(*seed, 0)))
		}
		wantOneRun := func(t *testing.T, r *rig) {
			r.drain()
			r.finish()
			require.Len(t, r.entries[0].runs, 1)
			for _, caddy := range r.caddies {
				require.NotContains(t, caddy.Logs(), "it was empty")
			}
		}
		t.Run(store.name+"/before any event", func(t *testing.T) {
			r := start(t)
			restart := powerCut.begin(r, 0)
			require.FileExists(t, filepath.Join(r.disk.Dir, store.file))
			restart()
			r.senders.release(1)
			wantOneRun(t, r)
		})
		t.Run(store.name+"/after the first event", func(t *testing.T) {
			r := start(t)
			cut := withBacklog(powerCut).begin(r, 0)
			r.senders.release(1)
			cut()
			wantOneRun(t, r)
		})
	}
}

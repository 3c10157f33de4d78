package admin

import (
	"context"

	"github.com/hookguard/hookguard/internal/event"
)

func (w *bulkWork) erase(ctx context.Context, ev *event.Event) (one BulkResult, err error) {
	if w.isReached(ev.ID) {
		return BulkResult{Related: -1}, nil // it is selected after all
	}
	family, err := w.desk.Eraser.Family(ctx, ev)
	if err == nil && !w.DryRun {
		_, err = w.desk.Eraser.Erase(ctx, ev, w.decision)
	}
	if err != nil {
		return one, err
	}
	return w.reach(ev, family), nil
}

func (w *bulkWork) isReached(id event.ID) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reached[id]
}

// reach counts the events of an erased family that no other family had.
func (w *bulkWork) reach(selected *event.Event, family []*event.Event) (one BulkResult) {
	w.mu.Lock()
	defer w.mu.Unlock()
	one.Related = -1 // for the selected one, which is counted below or was before
	for _, ev := range family {
		if w.reached[ev.ID] || ev.Progress.Erased && ev != selected {
			continue
		}
		w.reached[ev.ID] = true
		if one.Related++; !ev.State.Finished() {
			one.Undelivered++
		}
		if w.DryRun {
			one.Sample = append(one.Sample, View(w.desk, ev))
		}
	}
	return one
}

package admin

import (
	"context"

	"github.com/hookguard/hookguard/internal/event"
)

func (w *bulkWork) erase(ctx context.Context, ev *event.Event) (one BulkResult, err error) {
	eraser := w.engine.Eraser
	if ev.State == event.Gathered && !w.DryRun {
		if ev, err = w.engine.Finder.Event(ctx, string(ev.ID)); err != nil {
			return one, err
		}
	}
	family, err := eraser.Family(ctx, ev)
	if ev.State == event.Gathered && w.isReached(ev.ID) {
		err = nil // a dry run has left its batch as it was
	}
	if err == nil && !w.DryRun {
		_, err = eraser.Erase(ctx, ev, w.decision)
	}
	if err == nil {
		one.Related = w.reach(ev, family)
	}
	return one, err
}

func (w *bulkWork) isReached(id event.ID) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reached[id]
}

// reach notes an erased family, and returns by how many that changes the events that are erased without being selected.
func (w *bulkWork) reach(selected *event.Event, family []*event.Event) (related int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reached[selected.ID] {
		related--
	}
	w.reached[selected.ID] = true
	for _, ev := range family {
		if !w.reached[ev.ID] && !ev.Progress.Erased {
			w.reached[ev.ID], related = true, related+1
		}
	}
	return related
}

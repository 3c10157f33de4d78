package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/access"
	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/operator"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/search"
	"github.com/hookguard/hookguard/internal/store"
)

// Bulk is an action on every event that a filter selects. Its Limit, if set, ends it early.
type Bulk struct {
	search.Page
	Remarks
	DryRun bool `json:"dry_run,omitzero"`
	// All lets an erasure or an amendment go without a filter.
	All bool `json:"all,omitzero"`
	// Changes are for an amendment. In JSON, see AmendAll.
	Changes Changes `json:"-"`
}

const (
	// bulkWorkers changes share the store's commits. The attempts that follow obey concurrency.
	bulkWorkers = 32
	bulkTime    = time.Minute
	// searchTime takes its place for a caller that goes through a search in parts, to show its progress.
	searchTime = 2 * time.Second
)

// DecideAll works through a filter's events, newest first, so it never meets one twice.
// A request with an AsOf and no Limit is done once, and a repeat gets the first one's result.
func DecideAll(ctx context.Context, e *engine.Desk, action event.Action, b Bulk) (BulkResult, error) {
	w := newBulkWork(e, b)
	if err := w.prepare(ctx, action); err != nil {
		return w.result, err
	}
	if b.DryRun {
		return w.run(ctx)
	}
	// A second click closes the first one's connection.
	run := func() (BulkResult, error) { return w.run(context.WithoutCancel(ctx)) }
	if b.AsOf == "" || b.Limit > 0 {
		return run()
	}
	request, err := json.Marshal(b)
	changes, changesErr := json.Marshal(b.Changes)
	if action == event.Amend {
		request = append(request, changes...)
	}
	if err = cmp.Or(err, changesErr); err != nil {
		return w.result, err
	}
	return once(ctx, e.Store, idempotency.Sum("bulk", string(action), string(request)), run)
}

type bulkWork struct {
	Bulk
	desk     *engine.Desk
	decision event.Decision
	asOf     time.Time
	amending amending

	mu     sync.Mutex
	result BulkResult
	// reached has the events that an erasure has dealt with.
	reached map[event.ID]bool
}

func newBulkWork(e *engine.Desk, b Bulk) *bulkWork {
	return &bulkWork{Bulk: b, desk: e, reached: map[event.ID]bool{}, result: BulkResult{DryRun: b.DryRun, Skipped: map[string]int{}}}
}

func (w *bulkWork) prepare(ctx context.Context, action event.Action) (err error) {
	if w.decision, err = w.Remarks.decision(action); err != nil {
		return err
	}
	switch wide := action == event.Erase || action == event.Amend; {
	case !w.desk.Grant.Acts():
		return access.ErrDenied
	case w.Version != "":
		return problem.BadRequest("version goes with one event: for several, pass the time of the listing as as_of")
	case wide && w.Filter == search.Filter{} && !w.All:
		return problem.BadRequest("without a filter every event would be %s: give one, or if that is meant pass all", action.Done())
	case wide && w.desk.Moving():
		return errMoving
	case wide:
		for name, count := range w.desk.Monitor.Spooled(ctx) {
			if w.Route == "" || slices.Contains(w.RouteNames(), name) {
				w.result.Spooled += count
			}
		}
	case action == event.Approve:
		w.State = cmp.Or(w.State, event.Held)
	default:
		w.State = cmp.Or(w.State, event.Dead)
	}
	if w.asOf, err = w.Moment(); err != nil {
		return err
	}
	w.AsOf = w.asOf.Format(time.RFC3339Nano)
	if _, err = selectRoutes(ctx, w.desk, w.Filter); err != nil || action != event.Amend {
		return err
	}
	return w.prepareAmendment(ctx)
}

func (w *bulkWork) run(ctx context.Context) (BulkResult, error) {
	action, budget := w.decision.Action, bulkTime
	if w.Limit > 0 && w.Text != "" && (w.DryRun || action != event.Replay) {
		budget = searchTime
	}
	var last []*event.Event
	for began, page := time.Now(), w.Page; ; page.Cursor = w.result.Next {
		page.Limit = min(search.MaxLimit, cmp.Or(max(w.Limit-w.result.Matched, 0), search.MaxLimit))
		found, err := w.desk.Finder.Events(ctx, page)
		if w.result.Next = found.Next; err != nil {
			return w.result, err
		}
		var alone []*event.Event
		for _, ev := range slices.DeleteFunc(found.Events, w.isUnseen) {
			// A group's replays join its line oldest first, and a member is erased with its batch.
			if w.result.Matched++; ev.Grouped() && action == event.Replay || ev.Progress.Links.Batch != "" && action == event.Erase {
				last = append(last, ev)
			} else {
				alone = append(alone, ev)
			}
		}
		if err := w.apply(ctx, slices.Chunk(alone, 1)); err != nil {
			return w.result, err
		}
		if found.Next == "" || w.Limit > 0 && w.result.Matched >= w.Limit || time.Since(began) > budget {
			err = w.apply(ctx, inLines(last))
			return w.result, err
		}
	}
}

// isUnseen reports whether an event is not as it was at asOf, or has nothing left to erase or to send.
func (w *bulkWork) isUnseen(ev *event.Event) bool {
	p := &ev.Progress
	decidedSince := p.Decision != nil && p.Decision.At.After(w.asOf)
	if w.decision.Action == event.Erase {
		return ev.ReceivedAt.After(w.asOf) || p.Erased && !decidedSince
	}
	if w.decision.Action == event.Amend {
		sent := ev.State.Finished() || ev.State == event.Running || ev.State == event.Gathered
		return ev.ReceivedAt.After(w.asOf) || decidedSince || sent && w.State == ""
	}
	return ev.ReceivedAt.After(w.asOf) || p.DiedAt.After(w.asOf) || decidedSince || ev.State == event.Delivered && ev.LastAttempt().Ended().After(w.asOf)
}

// inLines sorts events by their groups, each in order of arrival. Replays join a line in the order in which they are made.
func inLines(events []*event.Event) iter.Seq[[]*event.Event] {
	slices.SortFunc(events, func(a, b *event.Event) int {
		return cmp.Or(a.ReceivedAt.Compare(b.ReceivedAt), cmp.Compare(a.ID, b.ID))
	})
	lines := map[idempotency.Digest][]*event.Event{}
	for _, ev := range events {
		lines[ev.Group] = append(lines[ev.Group], ev)
	}
	return maps.Values(lines)
}

// apply works on several lines at once, and on the events of each in turn.
func (w *bulkWork) apply(ctx context.Context, lines iter.Seq[[]*event.Event]) error {
	workers, failed := errgroup.WithContext(ctx)
	workers.SetLimit(bulkWorkers)
	for line := range lines {
		workers.Go(func() error {
			for _, ev := range line {
				// Once one has failed, the others would each wait for the same failure in turn.
				if err := failed.Err(); err != nil {
					return err
				}
				if err := w.count(ctx, ev); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return workers.Wait()
}

// count acts on one event, and adds that to the result.
func (w *bulkWork) count(ctx context.Context, ev *event.Event) error {
	act := w.decide
	switch w.decision.Action {
	case event.Erase:
		act = w.erase
	case event.Amend:
		act = w.amend
	}
	one, err := act(ctx, ev)
	switch {
	case err == nil:
		one.Done = 1
	case store.Answered(err), errors.Is(err, access.ErrDenied), errors.As(err, new(operator.RefusedError)):
		one = BulkResult{Skipped: map[string]int{err.Error(): 1}}
	default:
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.result.Add(one)
	return nil
}

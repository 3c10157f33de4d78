package admin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hookguard/hookguard/internal/event"
)

// BulkResult counts what a Bulk did, or in a dry run would do.
type BulkResult struct {
	DryRun  bool `json:"dry_run"`
	Matched int  `json:"matched"`
	Done    int  `json:"done"`
	// Skipped counts, by reason, the events that the action did not apply to.
	Skipped map[string]int `json:"skipped"`
	// Starts counts the replays and amendments that are done by where they begin.
	Starts map[event.Start]int `json:"starts,omitzero"`
	// Contested counts the replays and approvals that are done of events that share their key with another body.
	Contested int `json:"contested,omitzero"`
	// Related counts the further events that an erasure reaches.
	Related int `json:"related,omitzero"`
	// Undelivered counts the events, selected or further, that it ends before they were delivered.
	Undelivered int `json:"undelivered,omitzero"`
	// Begun counts the amended events whose runs would have been resumed, and Unchanged those that were as the amendment would leave them.
	Begun     int `json:"begun,omitzero"`
	Unchanged int `json:"unchanged,omitzero"`
	// Spooled counts the events that an erasure or an amendment has not looked at, as they are in this instance's spool.
	Spooled int64 `json:"spooled,omitzero"`
	// Sample has the newest events that a dry run would act on.
	Sample []event.View `json:"sample,omitzero"`
	// Next is the cursor to go on from, if the limit or the time ran out.
	Next string `json:"next,omitzero"`
	// Repeated means that this is the result of an earlier, equal request, and that nothing was done again.
	Repeated bool `json:"repeated,omitzero"`
}

const bulkSample = 10

// Add counts another part of the same work.
func (r *BulkResult) Add(part BulkResult) {
	r.Matched, r.Done, r.Contested, r.Related = r.Matched+part.Matched, r.Done+part.Done, r.Contested+part.Contested, r.Related+part.Related
	r.Undelivered, r.Begun, r.Unchanged = r.Undelivered+part.Undelivered, r.Begun+part.Begun, r.Unchanged+part.Unchanged
	r.Spooled = max(r.Spooled, part.Spooled)
	for reason, n := range part.Skipped {
		r.Skipped[reason] += n
	}
	for start, n := range part.Starts {
		if r.Starts == nil {
			r.Starts = map[event.Start]int{}
		}
		r.Starts[start] += n
	}
	r.Sample = append(r.Sample, part.Sample...)
	slices.SortFunc(r.Sample, func(a, b event.View) int { return strings.Compare(b.ID.Serial(), a.ID.Serial()) })
	r.Sample = r.Sample[:min(len(r.Sample), bulkSample)]
}

// DescribeStarts says in words where the replays begin.
func (r *BulkResult) DescribeStarts() (lines []string) {
	for _, start := range []struct {
		start event.Start
		says  string
	}{
		{event.StartResume, "Resumed at the failed node in the workflow's saved draft, or dead again if n8n no longer has the execution or the node"},
		{event.StartTop, "From the top, so that whatever ran before runs again"},
		{event.StartUnknown, "Resumed if n8n shows a failed execution, and otherwise from the top"},
	} {
		if n := r.Starts[start.start]; n > 0 {
			lines = append(lines, fmt.Sprintf("%s: %d", start.says, n))
		}
	}
	return lines
}

// Warnings says in words what else a person should know.
func (r *BulkResult) Warnings() (lines []string) {
	for _, warning := range []struct {
		count int64
		says  string
	}{
		{int64(r.Contested), "Sharing their key with another event whose body differs"},
		{int64(r.Related), "Further events that are erased too, as copies, as batches, or as the other members of a batch"},
		{int64(r.Undelivered), "Events that are not finished, and so will never be delivered"},
		{int64(r.Begun), "Events whose workflows had begun, and are no longer resumed"},
		{int64(r.Unchanged), "Events that were like that already"},
		{r.Spooled, "Events in the spool, which can be changed or erased only once the store has them"},
	} {
		if warning.count > 0 {
			lines = append(lines, fmt.Sprintf("%s: %d", warning.says, warning.count))
		}
	}
	return lines
}

// EraseLimits says what an erasure by text doesn't find.
const EraseLimits = "A text is looked for only in stored bodies, and not in headers, queries or replies. An event that has left the history can still have a stored reply: erase that by its key."

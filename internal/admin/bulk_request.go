package admin

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/problem"
	"github.com/hookguard/hookguard/internal/search"
)

// readBulk refuses a filter that is empty or unreadable, since without it every event is selected.
func readBulk(r *http.Request, action event.Action) (Bulk, error) {
	query, err := queryOf(r)
	if err != nil {
		return Bulk{}, err
	}
	bulk := Bulk{DryRun: takeFlag(query, "dry_run"), All: takeFlag(query, "all")}
	if bulk.Page, err = search.ParsePage(query); err != nil {
		return bulk, err
	}
	body, err := decode[json.RawMessage](r)
	if err != nil {
		return bulk, err
	}
	for _, name := range slices.AppendSeq([]string{"as_of"}, maps.Keys(bulk.Fields())) {
		if inBody := gjson.GetBytes(body, name); query.Has(name) && query.Get(name) == "" || inBody.Exists() && inBody.String() == "" {
			return bulk, problem.BadRequest("%s is empty: give it a value, or leave it out to select all", name)
		}
	}
	if action != event.Amend {
		err = decodeInto(bytes.NewReader(body), &bulk)
		return bulk, err
	}
	request := AmendAll{Bulk: bulk}
	err = decodeInto(bytes.NewReader(body), &request)
	request.Bulk.Changes = request.Changes
	return request.Bulk, err
}

func (a api) decideAll(action event.Action) func(*http.Request) (BulkResult, error) {
	return func(r *http.Request) (BulkResult, error) {
		bulk, err := readBulk(r, action)
		if err != nil {
			return BulkResult{}, err
		}
		return DecideAll(r.Context(), a.desk, action, bulk)
	}
}

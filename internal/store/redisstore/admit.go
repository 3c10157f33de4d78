package redisstore

import (
	"context"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
	"github.com/hookguard/hookguard/internal/store"
	"github.com/hookguard/hookguard/retrypolicy"
)

type admitArgs struct {
	Serial, Key, ConflictKey, Token, KeyTag, Group string
	State                                          event.State
	Cause                                          retrypolicy.Cause
	Path                                           idempotency.Digest
	Task                                           event.Task
	Start, Claims, Superseded, Gathers             bool
	Size, Place                                    int64
	Holder, Envelope, Progress, Body               []byte
}

// loneArgs have in Staged the length of a body that travels apart. See stage.
type loneArgs struct {
	admitArgs
	Staged int
}

// entrantArgs name their route, by its meta hash. The first for each route brings its limits.
type entrantArgs struct {
	admitArgs
	Meta                           string
	OnConflict, OnDamage, Optional bool
	Limits                         []byte
}

func argsToAdmit(a store.Admission) (admitArgs, error) {
	e := a.Event
	progress, err := e.EncodeProgress()
	return admitArgs{
		Serial: e.ID.Serial(), Key: keyName(e.KeyHash), ConflictKey: keyName(e.ConflictHash()), Token: e.Token, KeyTag: store.KeyTag(e.Key),
		State: e.State, Cause: e.Cause, Path: e.Path, Task: e.Task(), Start: a.Start, Claims: !a.NoClaim, Superseded: e.Superseded,
		Group: groupName(e.Turn), Gathers: e.Gathers, Place: e.Place, Size: e.Size,
		Holder: e.Holder(nil).Encode(), Envelope: e.Envelope.Encode(), Progress: progress, Body: e.Body,
	}, err
}

type admitResult struct {
	Started, Blocked, Skipped bool
	// Contested is set in the first result of admit_all.lua, which is no event's.
	Contested bool
	Queue     time.Duration
	Holder    []byte
}

func (r admitResult) admitted() store.Admitted {
	if r.Holder != nil {
		return store.Admitted{Holder: event.DecodeHolder(string(r.Holder))}
	}
	return store.Admitted{Started: r.Started, Blocked: r.Blocked, Skipped: r.Skipped, Queue: r.Queue}
}

var (
	admitScript = newScript[loneArgs, admitResult]("pace", "groups", "admission", "admit")
	// The code for one route is the body of a function here, so that it can run for several.
	admitAllScript = scriptOf[entrantArgs, admitResult](
		"local function open_route(KEYS, limits)\n" + routeSource("pace", "groups", "admission") + "return admission end\n" + luaSource("admit_all"))
)

// Admit implements store.Store.
func (s *Store) Admit(ctx context.Context, l store.Limits, a store.Admission) (store.Admitted, error) {
	args, err := argsToAdmit(a)
	if err != nil {
		return store.Admitted{}, err
	}
	var r admitResult
	if route := a.Event.ID.Route(); len(args.Body) > maxScriptBody {
		r, err = s.admitLarge(ctx, l, route, loneArgs{admitArgs: args})
	} else {
		r, _, err = admitScript.within(l).change(ctx, s, route, loneArgs{admitArgs: args})
	}
	return r.admitted(), err
}

// AdmitAll implements store.Store.
func (s *Store) AdmitAll(ctx context.Context, all []store.Entrant) ([]store.Admitted, error) {
	route, args := all[0].Event.ID.Route(), make([]entrantArgs, len(all))
	first, err := s.home(ctx, route)
	if err != nil {
		return nil, err
	}
	homes := map[string]home{route: first}
	args[0].Limits = packLimits(all[0].Limits)
	for i, e := range all {
		a, name := &args[i], e.Event.ID.Route()
		if homes[name] == "" {
			if homes[name], err = s.together(ctx, name, first); err != nil {
				return nil, err
			}
			a.Limits = packLimits(e.Limits)
		}
		if a.admitArgs, err = argsToAdmit(e.Admission); err != nil {
			return nil, err
		}
		a.Meta, a.Start, a.OnConflict, a.OnDamage, a.Optional = s.key(homes[name], "meta"), false, e.OnConflict, e.OnDamage, e.Optional
	}
	whole, each, err := admitAllScript.change(ctx, s, route, args...)
	if err != nil {
		return nil, err
	}
	results, layout := make([]store.Admitted, len(all)), admitAllScript.result
	for i := range results {
		results[i] = layout.decode(each[i*layout.width():]).admitted()
	}
	if whole.Contested {
		err = store.ErrContested
	}
	return results, err
}

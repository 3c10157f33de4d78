package caddymodule

import (
	"net/http"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/hookguard/hookguard/internal/intake"
)

// Approval picks the events that need a person's approval.
type Approval struct {
	// Request matchers. Default: every event.
	MatcherSetsRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`
	// On a branch: its copies go at once, even if their originals are held.
	Off bool `json:"off,omitempty"`
}

func (h *Handler) parseApproval(helper httpcaddyfile.Helper) (err error) {
	h.RequireApproval = new(Approval)
	if helper.NextArg() {
		if h.RequireApproval.Off = helper.Val() == "off"; h.RequireApproval.Off {
			return nil
		}
		helper.Prev()
	}
	h.RequireApproval.MatcherSetsRaw, err = parseMatcher(helper, "require_approval")
	return err
}

// parseMatcher reads the matcher that follows, if there is one.
func parseMatcher(helper httpcaddyfile.Helper, option string) (caddyhttp.RawMatcherSets, error) {
	given := helper.CountRemainingArgs() > 0
	set, isMatcher, err := helper.MatcherToken()
	switch {
	case err != nil:
		return nil, helper.WrapErr(err)
	case given && !isMatcher:
		return nil, helper.Errf("%s takes a path, or a named matcher such as @refunds", option)
	case set == nil:
		return nil, nil
	}
	return caddyhttp.RawMatcherSets{set}, nil
}

// loadMatcher returns one that matches if any of the sets does, or if there is none. After an error it answers inDoubt.
func loadMatcher(ctx caddy.Context, option string, raw caddyhttp.RawMatcherSets, inDoubt bool) (intake.Matcher, error) {
	loaded, err := ctx.LoadModule(&Approval{MatcherSetsRaw: raw}, "MatcherSetsRaw")
	if err != nil {
		return nil, err
	}
	var sets caddyhttp.MatcherSets
	if err := sets.FromInterface(loaded); err != nil {
		return nil, err
	}
	log, warning := ctx.Logger(), &rate.Sometimes{Interval: time.Minute}
	return func(r *http.Request, body *intake.Body) bool {
		expose(r, body)
		matches, err := sets.AnyMatchWithError(r)
		if err != nil {
			// The error may quote the body.
			warning.Do(func() {
				log.Warn("a matcher failed: compare {hookguard.json.*} as text", zap.String("option", option), zap.Bool("taken_to_match", inDoubt))
			})
			return inDoubt
		}
		return matches
	}, nil
}

const jsonPlaceholders = "hookguard.json."

// exposed is the variable that holds the body for jsonPlaceholders.
const exposed = "hookguard.body"

// expose lets matchers read a body. Its values are never read as placeholders in turn, since the replacer makes one pass.
func expose(r *http.Request, body *intake.Body) {
	ctx := r.Context()
	if caddyhttp.GetVar(ctx, exposed) == nil {
		ctx.Value(caddy.ReplacerCtxKey).(*caddy.Replacer).Map(func(name string) (any, bool) {
			path, ours := strings.CutPrefix(name, jsonPlaceholders)
			current, _ := caddyhttp.GetVar(ctx, exposed).(*intake.Body)
			if !ours || current == nil {
				return nil, false
			}
			return current.JSON(path), true
		})
	}
	caddyhttp.SetVar(ctx, exposed, body)
}

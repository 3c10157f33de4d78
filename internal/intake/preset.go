package intake

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/time/rate"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/notice"
	"github.com/hookguard/hookguard/internal/provider"
	"github.com/hookguard/hookguard/internal/route"
	"github.com/hookguard/hookguard/internal/split"
)

// UseProvider lays a preset over the handler's defaults. Explicit options go on afterwards.
func (h *Handler) UseProvider(p *provider.Provider) {
	r := h.Route
	h.provider, h.Keys.Volatile, r.Wait = p, p.Volatile, p.Wait
	h.Keys.Omit, h.Ack, h.AckAlways = mustParse(p.VolatileParts...), p.Ack, p.AckAlways
	// A vendor has a deadline for the whole answer, and no person behind it.
	vendor := !slices.Contains([]string{provider.HMAC, provider.IdempotencyKey, provider.Token}, p.Name)
	r.NoStreams, h.GuardsChat = vendor, vendor
	h.only200, h.hidesRedirects, h.refuseStatus = p.Only200, vendor && !p.FollowsRedirects, p.RefuseStatus
	if p.SignsURL {
		h.Keys.Query = idempotency.QueryAlways
	} else if p.Signs() && p.Name != provider.Token {
		if h.Keys.QueryNames = p.SignedParameters(); h.Keys.QueryNames == nil {
			h.Keys.Query = idempotency.QueryNever
		}
	}
	if len(p.Keys) > 0 || p.Keyless {
		h.Keys.Keys = parseLines(p.Keys)
	}
	if p.Window > 0 {
		r.Window = p.Window
	}
	if p.Name == provider.IdempotencyKey {
		h.RejectMissingKey, r.OnConflict, r.APIClients = true, route.ConflictReject, true
		return
	}
	h.AckStatus, h.handovers = cmp.Or(p.AckStatus, http.StatusOK), rate.NewLimiter(handoversPerSecond, handoverBurst)
	r.SecretFields, r.SignatureHeader = append(r.SecretFields, p.SecretFields()...), p.SignatureHeader()
	if p.AwaitsSecret() {
		h.Notices.Post(notice.Notice{
			Route: r.Name, What: "the route has no secret yet, so it refuses every event",
			Fix: "Have its sender make the handshake, run caddy hookguard secret " + r.Name + ", and add that secret to the provider line.",
		}, h.Log)
	}
	if p.RenewsBearer {
		h.Keys.Scope = nil
	}
	if !p.Signs() {
		return
	}
	// Whoever captured a request could otherwise make it new by changing what isn't signed.
	h.Keys.AnyHost, h.Keys.Scope = true, nil
	h.Methods = []string{http.MethodPost}
	if p.TrustsKey {
		r.OnConflict = route.ConflictDuplicate
	}
	h.signer = idempotency.Sum("verified", p.Name)
	r.Prepare, r.SecretTags = h.resign, p.SecretTags(r.Name)
}

// UseKeys replaces the default keys, or the preset's.
func (h *Handler) UseKeys(keys [][]idempotency.Part) {
	h.Keys.Keys = keys
	if h.Route.OnConflict == route.ConflictDuplicate {
		// The preset's trust was in its own key.
		h.Route.OnConflict = route.ConflictReview
	}
	if h.provider != nil && slices.ContainsFunc(slices.Concat(keys...), func(p idempotency.Part) bool { return p.String() == "body" }) {
		h.Keys.Omit = slices.DeleteFunc(h.Keys.Omit, func(p idempotency.Part) bool { return p.String() == h.provider.DescribedTime() })
	}
}

func (h *Handler) preset() *provider.Preset {
	if h.provider == nil {
		return new(provider.Preset)
	}
	return &h.provider.Preset
}

// SplitAsPreset takes the provider's paths, and its keys for parts.
func (h *Handler) SplitAsPreset() (err error) {
	p := h.preset()
	if len(p.Split) == 0 {
		return fmt.Errorf("on takes its paths from the provider, which must be one of %s: or name the array, as in split items", strings.Join(provider.Batching(), ", "))
	}
	h.PartKeys = parseLines(p.PartKeys)
	h.Split, err = split.Parse(p.Split)
	return err
}

func parseLines(lines []string) (keys [][]idempotency.Part) {
	for _, line := range lines {
		keys = append(keys, mustParse(strings.Fields(line)...))
	}
	return keys
}

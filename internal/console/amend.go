package console

import (
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/admin"
	"github.com/hookguard/hookguard/internal/event"
)

// editable returns a body as a text area has it, or false if one would not give it back as it is.
func editable(ev *event.Event) (string, bool) {
	body, err := idempotency.Decompress(ev.Request.Header.Get("Content-Encoding"), ev.Body, maxShown)
	text := string(body)
	plain := !strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) })
	return text, err == nil && len(text) <= maxShown && utf8.ValidString(text) && plain
}

var lineFeeds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// edited returns the body from a text area, or nil if it is the stored one. A browser sends every line's end as CRLF.
func edited(stored, sent string) *string {
	switch {
	case lineFeeds.Replace(stored) == lineFeeds.Replace(sent):
		return nil
	case strings.Contains(stored, "\r\n"):
		return &sent
	}
	return new(lineFeeds.Replace(sent))
}

// changesOf reads a form's headers and path.
func changesOf(form url.Values) (c admin.Changes, _ error) {
	if path := strings.TrimSpace(form.Get("new_path")); path != "" {
		c.Path = &path
	}
	return c, c.SetHeaders(admin.Lines(form.Get("headers")), strings.Fields(strings.ReplaceAll(form.Get("remove"), ",", " ")))
}

func (v submission) amend(id string) error {
	ev, err := v.desk.Finder.Event(v.ctx, id)
	if err != nil {
		return err
	}
	changes, err := changesOf(v.r.PostForm)
	if err != nil {
		return err
	}
	if stored, ok := editable(ev); ok && v.r.PostForm.Has("body") {
		changes.Body = edited(stored, v.r.PostForm.Get("body"))
	}
	// After a second click the event has the form's body already.
	done := url.Values{"event": {id}, "done": {string(event.Amend)}, "repeated": {"true"}}
	if last := ev.Progress.Decision; changes.None() && last != nil && last.Action == event.Amend && last.Version == v.remarks().Version {
		return v.redirect(done)
	}
	_, decided, err := admin.Amend(v.ctx, v.desk, id, admin.AmendOne{Remarks: v.remarks(), Changes: changes}, false)
	if err != nil {
		return err
	}
	if !decided.Repeated {
		done.Del("repeated")
	}
	return v.redirect(done)
}

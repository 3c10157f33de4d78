package alert

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// format is how a service wants its text.
type format struct {
	// escape replaces single characters, so that text can be cut between any two.
	escape *strings.Replacer
	limit  int
	length func(string) int
}

// quietAt is an @ that no service takes for a mention.
const quietAt = "@\u200b"

var (
	plainText    = format{strings.NewReplacer(), math.MaxInt, byteLength}
	telegramText = format{strings.NewReplacer("@", quietAt), 4096, utf16Length}
	slackText    = format{strings.NewReplacer("@", quietAt, "&", "&amp;", "<", "&lt;", ">", "&gt;"), 4000, utf8.RuneCountInString}
	// Markdown that counts only at the start of a line needs no escape: every line starts with a label.
	discordText = format{strings.NewReplacer(
		"@", quietAt, `\`, `\\`, "*", `\*`, "_", `\_`, "~", `\~`, "`", "\\`", "|", `\|`, "[", `\[`, "<", `\<`,
	), 2000, utf16Length}
	// ntfy turns a message that fills its 4096 bytes into an attachment.
	ntfyText = format{strings.NewReplacer(), 4095, byteLength}
)

func byteLength(text string) int { return len(text) }

func utf16Length(text string) int { return len(utf16.Encode([]rune(text))) }

// render fits an alert into the limit. The error gives way first, then the
// explanation, so that the count, the ids and the way to replay are kept.
func (f format) render(a Alert) string {
	left := f.limit
	take := func(text string, most int) string {
		text = f.fit(text, min(left, most))
		left -= f.length(text)
		return text
	}
	summary := take(a.subject(), f.limit/4) + take(line("Path", a.Path)+line("Count", a.tally()), left)
	ids := take(line("Event", a.EventID)+line("Execution", a.ExecutionID)+line("Replay", a.Replay)+
		line("Key", a.Key)+line("Link", a.Link)+line("Events", a.grouped()), left)
	explanation := take(line("Verdict", a.verdict())+line("Tried", a.Tried)+line("Hint", a.Hint), left)
	return summary + take(line("Error", a.Error), left) + explanation + ids
}

// fit escapes text and cuts it to room, never inside an escape.
func (f format) fit(text string, room int) string {
	if whole := f.escape.Replace(text); f.length(whole) <= room {
		return whole
	}
	const mark = "…"
	room -= f.length(mark)
	if room < 0 {
		return ""
	}
	var kept strings.Builder
	for _, r := range text {
		escaped := f.escape.Replace(string(r))
		room -= f.length(escaped)
		if room < 0 {
			break
		}
		kept.WriteString(escaped)
	}
	return kept.String() + mark
}

func line(label, value string) string {
	if value == "" {
		return ""
	}
	return "\n" + label + ": " + value
}

func (a Alert) subject() string {
	if a.Resolved {
		return "hookguard: Resolved: " + a.Title
	}
	return "hookguard: " + a.Title
}

func (a Alert) tally() string {
	switch {
	case a.Count <= 1:
		return ""
	case a.Condition:
		return fmt.Sprintf("%d changes; this is the latest state", a.Count)
	}
	return fmt.Sprintf("%d of this kind; the latest is shown", a.Count)
}

func (a Alert) grouped() string {
	if a.Count <= 1 {
		return ""
	}
	return strings.Join(a.EventIDs, " ")
}

func (a Alert) verdict() string {
	if a.Verdict == nil {
		return ""
	}
	return strings.TrimSuffix(fmt.Sprintf("%s, confidence %g: %s", a.Verdict.Category, a.Verdict.Confidence, a.Verdict.Reason), ": ")
}

package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/event"
)

// AlertConfig is one channel that alerts go to.
type AlertConfig struct {
	// One of telegram, slack, discord, ntfy, email and webhook. Required.
	Type string `json:"type"`
	// Where to send. Required, but for telegram, whose default is https://api.telegram.org.
	URL string `json:"url,omitempty"`
	// The bot's token, which telegram requires; or an access token for ntfy.
	Token string `json:"token,omitempty"`
	// The chat's id, or @name. Required for telegram.
	Chat string `json:"chat,omitempty"`
	// For telegram, the topic of a forum to post in: its message_thread_id.
	Thread string `json:"thread,omitempty"`
	// The sender's address. Required for email.
	From string `json:"from,omitempty"`
	// The recipients' addresses. Required for email.
	To []string `json:"to,omitempty"`
	// The routes that the channel hears of, with their branches. Default: all, and what belongs to none.
	Routes []string `json:"routes,omitempty"`
}

func (c *AlertConfig) spec() alert.Spec {
	return alert.Spec{Type: c.Type, URL: c.URL, Token: c.Token, Chat: c.Chat, Thread: c.Thread, From: c.From, To: slices.Clone(c.To)}
}

// eachSetting returns the spec with every value that is set passed through change.
func (c *AlertConfig) eachSetting(change func(option, value string) string) alert.Spec {
	s := c.spec()
	apply := func(option string, value *string) {
		if *value != "" {
			*value = change(option, *value)
		}
	}
	apply("url", &s.URL)
	apply("token", &s.Token)
	apply("chat", &s.Chat)
	apply("thread", &s.Thread)
	apply("from", &s.From)
	for i := range s.To {
		apply("to", &s.To[i])
	}
	return s
}

// checkAlerts finds bad values. What is missing or a placeholder is left to buildChannels.
func checkAlerts(configs []*AlertConfig) error {
	for _, c := range configs {
		c = cmp.Or(c, new(AlertConfig))
		literal := c.eachSetting(func(_, value string) string {
			if hasPlaceholder(value) {
				return ""
			}
			return value
		})
		if err := cmp.Or(literal.Check(), checkRouteNames("routes", c.Routes)); err != nil {
			return err
		}
	}
	return nil
}

func checkRouteNames(option string, names []string) error {
	if i := slices.IndexFunc(names, func(name string) bool { return !event.ValidRoute(name) }); i >= 0 {
		return fmt.Errorf("%s: %q is not a route's name", option, names[i])
	}
	return nil
}

func buildChannels(configs []*AlertConfig) ([]alert.Channel, error) {
	if err := checkAlerts(configs); err != nil {
		return nil, err
	}
	var channels []alert.Channel
	for _, c := range configs {
		var unresolved error
		var firstPlaceholder string
		spec := c.eachSetting(func(option, value string) string {
			if hasPlaceholder(value) {
				firstPlaceholder = cmp.Or(firstPlaceholder, value)
			}
			resolved, err := resolve(fmt.Sprintf("alert %s %s", c.Type, option), value)
			unresolved = errors.Join(unresolved, err)
			return resolved
		})
		if unresolved != nil {
			return nil, unresolved
		}
		channel, err := alert.NewChannel(spec)
		if err != nil {
			return nil, placed(firstPlaceholder, err)
		}
		channel.Routes = c.Routes
		channels = append(channels, channel)
	}
	return channels, nil
}

func parseAlert(p parser, into *[]*AlertConfig) error {
	c := new(AlertConfig)
	*into = append(*into, c)
	p.Args(&c.Type)
	if c.Type != alert.Telegram && p.Args(&c.URL) {
		notePlace(p.Dispenser)
	}
	if err := checkAlerts(*into); err != nil {
		return p.WrapErr(err)
	}
	options := map[string]option{"routes": p.texts(&c.Routes)}
	switch c.Type {
	case alert.Telegram:
		maps.Copy(options, map[string]option{"token": p.text(&c.Token), "chat": p.text(&c.Chat), "thread": p.text(&c.Thread), "url": p.text(&c.URL)})
	case alert.Ntfy:
		options["token"] = p.text(&c.Token)
	case alert.Email:
		options["from"], options["to"] = p.text(&c.From), p.texts(&c.To)
	default:
		if p.NextArg() {
			return p.Errf("write alert %s <url>, with nothing after it but a block", c.Type)
		}
	}
	if err := p.block(options, "to", "routes"); err != nil {
		return err
	}
	if err := c.spec().CheckComplete(); err != nil {
		return p.WrapErr(err)
	}
	return nil
}

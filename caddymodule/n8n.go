package caddymodule

import (
	"errors"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/n8n"
)

// N8nConfig lets retries resume a failed execution through n8n's API.
type N8nConfig struct {
	// n8n's address, such as http://localhost:5678. Required.
	URL string `json:"url"`
	// A key with the scopes execution:list, execution:read and execution:retry. Required.
	APIKey string `json:"api_key"`
	// The ids of the workflows that triage may retry. Default: none.
	RetrySafe []string `json:"retry_safe,omitempty"`
}

func (c *N8nConfig) check() error {
	if c == nil || hasPlaceholder(c.URL) {
		return nil
	}
	return n8n.CheckURL(c.URL)
}

func (c *N8nConfig) checkComplete() error {
	if c.APIKey == "" {
		return errors.New("n8n needs an api_key: create one in n8n under Settings, n8n API")
	}
	return c.check()
}

func (c *N8nConfig) configure(config *engine.Config) error {
	if c == nil {
		return nil
	}
	if err := c.checkComplete(); err != nil {
		return err
	}
	url, urlErr := resolve("n8n", c.URL)
	key, keyErr := resolve("n8n api_key", c.APIKey)
	if err := errors.Join(urlErr, keyErr); err != nil {
		return err
	}
	config.N8n, config.SafeWorkflows = n8n.NewClient(url, key, n8n.NewTransport()), map[string]bool{}
	for _, id := range c.RetrySafe {
		config.SafeWorkflows[id] = id != ""
	}
	return placed(c.URL, n8n.CheckURL(url))
}

func (a *App) parseN8n(p parser) error {
	c := new(N8nConfig)
	a.N8n = c
	if err := value(p, &c.URL, "a URL such as http://localhost:5678", asText)(); err != nil {
		return err
	}
	if err := c.check(); err != nil {
		return p.WrapErr(err)
	}
	if err := p.block(map[string]option{"api_key": p.text(&c.APIKey), "retry_safe": p.texts(&c.RetrySafe)}, "retry_safe"); err != nil {
		return err
	}
	if err := c.checkComplete(); err != nil {
		return p.WrapErr(err)
	}
	return nil
}

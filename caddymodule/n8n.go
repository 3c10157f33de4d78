package caddymodule

import (
	"errors"
	"regexp"
	"slices"

	"github.com/hookguard/hookguard/internal/engine"
	"github.com/hookguard/hookguard/internal/n8n"
	"github.com/hookguard/hookguard/internal/n8nrun"
)

// N8nConfig lets hookguard follow executions, and resume the failed ones, through n8n's API.
type N8nConfig struct {
	// n8n's address, such as http://localhost:5678. Required.
	URL string `json:"url"`
	// A key with the scopes execution:list, execution:read and execution:retry. Required.
	APIKey string `json:"api_key"`
	// The ids of the workflows that triage may retry. Default: none.
	RetrySafe []string `json:"retry_safe,omitempty"`
	// The ids of the workflows whose failures are handled as error reports are, or ["all"]. Default: none.
	Watch []string `json:"watch,omitempty"`
	// The path of n8n's API below the URL. Default: /api/v1.
	APIPath string `json:"api_path,omitempty"`
}

var apiPath = regexp.MustCompile(`^(/[\w.~/-]*)?$`)

func (c *N8nConfig) check() error {
	switch {
	case c == nil:
		return nil
	case len(c.Watch) > 1 && slices.Contains(c.Watch, n8nrun.WatchAll):
		return errors.New("n8n watch takes either all, or the ids of workflows")
	case slices.Contains(c.Watch, ""):
		return errors.New("n8n watch has an empty id")
	case !apiPath.MatchString(c.APIPath):
		return errors.New("n8n api_path needs a path such as /api/v1")
	case hasPlaceholder(c.URL):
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
	config.N8n, config.SafeWorkflows = n8n.NewClient(url, c.APIPath, key, n8n.NewTransport()), map[string]bool{}
	config.Watch = c.Watch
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
	if err := p.block(map[string]option{
		"api_key": p.text(&c.APIKey), "api_path": p.text(&c.APIPath), "retry_safe": p.texts(&c.RetrySafe), "watch": p.texts(&c.Watch),
	}, "retry_safe", "watch"); err != nil {
		return err
	}
	if err := c.checkComplete(); err != nil {
		return p.WrapErr(err)
	}
	return nil
}

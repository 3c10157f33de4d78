// Package n8n finds and resumes executions through n8n's public API, and reads its error reports.
package n8n

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookguard/hookguard/retrypolicy"
)

// maxAnswer is how much of an answer is read. What matters in an execution comes early.
const maxAnswer = 32 << 20

var (
	// ErrNotDone wraps an error after which n8n has provably done nothing.
	ErrNotDone = errors.New("n8n's API is unavailable")
	// ErrKeyRefused means the API key is wrong, expired or lacks a scope.
	ErrKeyRefused = fmt.Errorf("%w: it refused the API key", ErrNotDone)
	// ErrNotFound means n8n has no such execution.
	ErrNotFound = errors.New("n8n has no such execution")
)

// Client calls one n8n. It is safe for concurrent use.
type Client struct {
	base, key string
	http      *http.Client
	origins   originCache
}

// CheckURL reports what is wrong with n8n's address.
func CheckURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.RawQuery != "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("n8n needs a URL such as http://localhost:5678")
	}
	return nil
}

// NewTransport returns the transport for a Client.
func NewTransport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	// Node closes idle connections after five seconds, and a resume that met one could not be sent again.
	transport.IdleConnTimeout = 2 * time.Second
	return transport
}

// NewClient returns a client for the n8n at a checked URL.
func NewClient(base, key string, transport http.RoundTripper) *Client {
	return &Client{
		base: strings.TrimSuffix(strings.TrimRight(base, "/"), "/api/v1") + "/api/v1/executions",
		key:  key,
		// A redirect would carry the key to another host.
		http: &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
}

// call returns a JSON object, and the time by n8n's clock. No error quotes an
// answer, since executions hold secrets.
func (c *Client) call(ctx context.Context, method, path, body string) (gjson.Result, time.Time, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	r, err := http.NewRequestWithContext(ctx, method, c.base+path, strings.NewReader(body))
	if err != nil {
		return gjson.Result{}, time.Time{}, fmt.Errorf("%w: its URL is malformed", ErrNotDone)
	}
	r.Header.Set("X-N8N-API-KEY", c.key)
	if body != "" {
		r.Header.Set("Content-Type", "application/json")
	}
	response, err := c.http.Do(r)
	if err != nil {
		if err = errors.Unwrap(err); !connected.Load() {
			err = fmt.Errorf("%w: %w", ErrNotDone, err)
		}
		return gjson.Result{}, time.Time{}, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return gjson.Result{}, time.Time{}, err
	}
	date, _ := http.ParseTime(response.Header.Get("Date"))
	object := gjson.ParseBytes(answer)
	outcome := retrypolicy.Classifier{}.Classify(retrypolicy.Response{Status: response.StatusCode, Header: response.Header, Body: answer}, date)
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		err = ErrKeyRefused
	case outcome.Class == retrypolicy.Unavailable, outcome.Class == retrypolicy.Unrouted, status == http.StatusTooManyRequests, status/100 == 3:
		err = fmt.Errorf("%w: it is starting or out of reach (status %d)", ErrNotDone, status)
	case status == http.StatusNotFound && object.IsObject():
		err = ErrNotFound
	case status != http.StatusOK || !object.IsObject():
		err = fmt.Errorf("n8n's API gave an unexpected answer, with status %d", status)
	}
	return object, date, err
}

// Get returns an execution with its details.
func (c *Client) Get(ctx context.Context, id string) (Execution, error) {
	object, _, err := c.call(ctx, http.MethodGet, "/"+url.PathEscape(id)+"?includeData=true", "")
	return parseExecution(object), err
}

// Resume runs a failed execution on from its failed node, and returns the new
// execution once that ends. n8n runs it again for every call.
func (c *Client) Resume(ctx context.Context, id string, asNowSaved bool) (Execution, error) {
	object, _, err := c.call(ctx, http.MethodPost, "/"+url.PathEscape(id)+"/retry", fmt.Sprintf(`{"loadWorkflow":%t}`, asNowSaved))
	return parseExecution(object), err
}

// Check reports whether the key has the scopes it needs. No execution has the id 0.
func (c *Client) Check(ctx context.Context) error {
	if _, _, err := c.call(ctx, http.MethodGet, "?limit=1", ""); err != nil {
		return err
	}
	_, readErr := c.Get(ctx, "0")
	_, retryErr := c.Resume(ctx, "0", false)
	if errors.Is(readErr, ErrKeyRefused) || errors.Is(retryErr, ErrKeyRefused) {
		return ErrKeyRefused
	}
	return nil
}

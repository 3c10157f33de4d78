// Package n8n speaks n8n's public API: it keeps track of executions, resumes them, and reads workflows and error reports.
package n8n

import (
	"cmp"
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

// OldestVersion is the first n8n whose API lists running executions and resumes failed ones.
const OldestVersion = "1.113"

// DefaultAPIPath is where n8n has its API unless it is told otherwise.
const DefaultAPIPath = "/api/v1"

var (
	// ErrNotDone wraps an error after which n8n has provably done nothing.
	ErrNotDone = errors.New("n8n's API is unavailable")
	// ErrKeyRefused means the API key is wrong, expired or lacks a scope.
	ErrKeyRefused = fmt.Errorf("%w: it refused the API key", ErrNotDone)
	// ErrTooOld means n8n is older than OldestVersion.
	ErrTooOld = fmt.Errorf("%w: this n8n is older than %s, and can neither list running executions nor resume failed ones", ErrNotDone, OldestVersion)
	// ErrNotFound means n8n has no such execution.
	ErrNotFound = errors.New("n8n has no such execution")

	errUnknownValue = errors.New("n8n's API doesn't know a value of the query")
)

// Client calls one n8n. It is safe for concurrent use.
type Client struct {
	base, key string
	http      *http.Client
	clock     *clock
	// awaitTurn comes before each call for a list.
	awaitTurn func(context.Context) error
}

// CheckURL reports what is wrong with n8n's address.
func CheckURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.RawQuery != "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("n8n needs a URL such as http://localhost:5678")
	}
	return nil
}

// IdleTimeout is how long a connection to n8n is kept unused. Node closes one after five seconds, and a request that
// meets the closing may have run for all that its sender can tell.
const IdleTimeout = 2 * time.Second

// NewTransport returns the transport for a Client.
func NewTransport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.IdleConnTimeout = IdleTimeout
	return transport
}

// NewClient returns a client for the n8n at a checked URL, which may end with the API's path.
func NewClient(base, apiPath, key string, transport http.RoundTripper) *Client {
	apiPath = "/" + strings.Trim(cmp.Or(apiPath, DefaultAPIPath), "/")
	return &Client{
		base: strings.TrimSuffix(strings.TrimRight(base, "/"), apiPath) + apiPath,
		key:  key, clock: new(clock), awaitTurn: func(context.Context) error { return nil },
		// A redirect would carry the key to another host.
		http: &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
}

// Paced returns a client that waits for its turn before each call for a list.
func (c *Client) Paced(awaitTurn func(context.Context) error) *Client {
	paced := *c
	paced.awaitTurn = awaitTurn
	return &paced
}

// list returns one page, and the cursor of the next or "".
func (c *Client) list(ctx context.Context, path string, query url.Values, cursor string) (objects []gjson.Result, next string, err error) {
	if err := c.awaitTurn(ctx); err != nil {
		return nil, "", fmt.Errorf("%w: no turn to call it: %w", ErrNotDone, err)
	}
	if cursor != "" {
		query.Set("cursor", cursor)
	}
	page, err := c.call(ctx, http.MethodGet, path+"?"+query.Encode(), "")
	if errors.Is(err, ErrNotFound) || err == nil && !page.Get("data").IsArray() {
		// Taking this for an empty list would pass over what is running.
		err = errors.New("the n8n URL and api_path do not lead to n8n's public API")
	}
	return page.Get("data").Array(), page.Get("nextCursor").Str, err
}

// call returns a JSON object. No error quotes an answer, since executions hold secrets.
func (c *Client) call(ctx context.Context, method, path, body string) (gjson.Result, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	r, err := http.NewRequestWithContext(ctx, method, c.base+path, strings.NewReader(body))
	if err != nil {
		return gjson.Result{}, fmt.Errorf("%w: its URL is malformed", ErrNotDone)
	}
	r.Header.Set("X-N8N-API-KEY", c.key)
	if body != "" {
		r.Header.Set("Content-Type", "application/json")
	}
	sent := time.Now()
	response, err := c.http.Do(r)
	if err != nil {
		if err = errors.Unwrap(err); !connected.Load() {
			err = fmt.Errorf("%w: %w", ErrNotDone, err)
		}
		return gjson.Result{}, err
	}
	date, _ := http.ParseTime(response.Header.Get("Date"))
	c.clock.observe(sent, date, time.Now())
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return gjson.Result{}, err
	}
	object := gjson.ParseBytes(answer)
	outcome := retrypolicy.Classifier{}.Classify(retrypolicy.Response{Status: response.StatusCode, Header: response.Header, Body: answer}, date)
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		err = ErrKeyRefused
	case outcome.Class == retrypolicy.Unavailable, outcome.Class == retrypolicy.Unrouted, status == http.StatusTooManyRequests, status/100 == 3:
		err = fmt.Errorf("%w: it is starting or out of reach (status %d)", ErrNotDone, status)
	case status == http.StatusBadRequest && strings.Contains(object.Get("message").Str, "one of the allowed values"):
		// n8n 1.x answers 400 for any error of its own, too.
		err = errUnknownValue
	case status == http.StatusNotFound && object.IsObject():
		err = ErrNotFound
	case status != http.StatusOK || !object.IsObject():
		err = fmt.Errorf("n8n's API gave an unexpected answer, with status %d", status)
	}
	return object, err
}

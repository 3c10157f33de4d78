package testkit

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// The client changes nothing and resends nothing, so a test sees what Caddy did.
var client = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, DisableCompression: true, ExpectContinueTimeout: Patience},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       2 * Patience,
}

// Answer is a whole HTTP response.
type Answer struct {
	Code   int
	Header http.Header
	Body   string
}

// Status returns the Hookguard-Status header.
func (a Answer) Status() string { return a.Header.Get("Hookguard-Status") }

// OK reports whether the answer is a 2xx.
func (a Answer) OK() bool { return a.Code/100 == 2 }

func (a Answer) String() string { return fmt.Sprintf("%d %q %.300s", a.Code, a.Status(), a.Body) }

// Want fails the test unless the answer has this code and Hookguard-Status.
func (a Answer) Want(t testing.TB, code int, status string) Answer {
	t.Helper()
	if a.Code != code || a.Status() != status {
		t.Fatalf("got %v, want %d %q", a, code, status)
	}
	return a
}

// Decode reads the body as JSON into v.
func (a Answer) Decode(t testing.TB, v any) {
	t.Helper()
	if err := json.Unmarshal([]byte(a.Body), v); err != nil {
		t.Fatalf("decoding %v: %v", a, err)
	}
}

// Ack is the body of hookguard's own acknowledgement.
type Ack struct {
	ID     string `json:"id"`
	Status string `json:"status"`
}

// Ack reads the body as an acknowledgement, and fails the test if it isn't one.
func (a Answer) Ack(t testing.TB) Ack {
	t.Helper()
	var ack Ack
	a.Decode(t, &ack)
	if ack.ID == "" || ack.Status == "" {
		t.Fatalf("not an acknowledgement: %v", a)
	}
	return ack
}

// Try sends a request on a new connection. Any goroutine may call it.
func Try(req *http.Request) (Answer, error) {
	resp, err := client.Do(req)
	if err != nil {
		return Answer{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Answer{Code: resp.StatusCode, Header: resp.Header, Body: string(body)}, err
}

// Send is [Try], but fails the test if there is no answer.
func Send(t testing.TB, req *http.Request) Answer {
	t.Helper()
	answer, err := Try(req)
	must(t, err)
	return answer
}

// NewRequest builds a request with headers written as "Name: value".
// Its Content-Type is application/json unless they name another.
func NewRequest(t testing.TB, method, url, body string, headers ...string) *http.Request {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	req.Header.Set("Content-Type", "application/json")
	setHeaders(req.Header, headers)
	return req
}

func setHeaders(to http.Header, lines []string) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		to.Set(name, value)
	}
}

// Request is [NewRequest] for a path on the site.
func (c *Caddy) Request(method, path, body string, headers ...string) *http.Request {
	c.t.Helper()
	return NewRequest(c.t, method, "http://"+c.Addr+path, body, headers...)
}

// Post sends body to a path on the site.
func (c *Caddy) Post(path, body string, headers ...string) Answer {
	c.t.Helper()
	return Send(c.t, c.Request(http.MethodPost, path, body, headers...))
}

// Payload returns a JSON body whose key, by default, is id.
func Payload(id string) string { return fmt.Sprintf(`{"webhookId":%q}`, id) }

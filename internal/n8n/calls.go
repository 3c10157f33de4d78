package n8n

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

// listExecutions returns a page without data, newest first. Every version has just these two lists in common:
// with the status running, and with none, which leaves out whatever n8n has in hand.
func (c *Client) listExecutions(ctx context.Context, status string, size int, cursor string) (page []Execution, next string, err error) {
	query := url.Values{"limit": {strconv.Itoa(size)}}
	if status != "" {
		query.Set("status", status)
	}
	objects, next, err := c.list(ctx, "/executions", query, cursor)
	if status != "" && errors.Is(err, errUnknownValue) {
		err = ErrTooOld
	}
	for _, object := range objects {
		page = append(page, parseExecution(object))
	}
	return page, next, err
}

// Peek returns an execution without its data. It sees those that no list has.
func (c *Client) Peek(ctx context.Context, id string) (Execution, error) {
	object, err := c.call(ctx, http.MethodGet, "/executions/"+url.PathEscape(id), "")
	return parseExecution(object), err
}

func (c *Client) get(ctx context.Context, id string) (Execution, error) {
	object, err := c.call(ctx, http.MethodGet, "/executions/"+url.PathEscape(id)+"?includeData=true", "")
	return parseDetails(object), err
}

// Resume runs a failed execution on from its failed node, and returns the new
// execution once that ends or waits. n8n runs it again for every call.
func (c *Client) Resume(ctx context.Context, id string, asNowSaved bool) (Execution, error) {
	object, err := c.call(ctx, http.MethodPost, "/executions/"+url.PathEscape(id)+"/retry", fmt.Sprintf(`{"loadWorkflow":%t}`, asNowSaved))
	// For an execution that it doesn't have, n8n writes "Not Found".
	if errors.Is(err, ErrNotFound) && object.Get("message").Str == "not found" {
		err = ErrTooOld
	}
	return parseDetails(object), err
}

// Check reports whether n8n has the calls that are needed, and the key their scopes. No execution has the id 0.
func (c *Client) Check(ctx context.Context) error {
	if _, _, err := c.listExecutions(ctx, StatusRunning, 1, ""); err != nil {
		return err
	}
	_, readErr := c.Peek(ctx, "0")
	_, retryErr := c.Resume(ctx, "0", false)
	for _, err := range []error{readErr, retryErr} {
		if errors.Is(err, ErrNotDone) {
			return err
		}
	}
	return nil
}

// Package problem writes hookguard's own JSON answers.
package problem

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// Details is an error in the form of RFC 9457.
type Details struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

// Write answers with an application/problem+json error.
func Write(w http.ResponseWriter, status int, detail string) {
	write(w, status, "application/problem+json", Details{Title: http.StatusText(status), Status: status, Detail: detail})
}

// WriteJSON answers with a value that is no error.
func WriteJSON[T any](w http.ResponseWriter, status int, value T) {
	write(w, status, "application/json", value)
}

func write[T any](w http.ResponseWriter, status int, contentType string, value T) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has left
}

// BadRequestError names what is wrong with a request.
type BadRequestError string

func (e BadRequestError) Error() string { return string(e) }

// BadRequest returns a BadRequestError.
func BadRequest(format string, args ...any) error {
	return BadRequestError(fmt.Sprintf(format, args...))
}

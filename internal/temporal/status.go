package temporal

import (
	"net/http"
	"strings"

	"go.temporal.io/api/serviceerror"
	"google.golang.org/grpc/codes"
)

// Status returns the HTTP status for an error of [Starter.Start]. A start is
// idempotent, so whatever is not a definite refusal is 503.
func Status(err error) int {
	code := serviceerror.ToStatus(err).Code()
	// gRPC gives its size limit the code of a rate limit, and Temporal gives its own that of any bad argument.
	if text := err.Error(); strings.Contains(text, "larger than max") || strings.Contains(text, "Blob data size exceeds limit") {
		return http.StatusRequestEntityTooLarge
	}
	switch code {
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.Unauthenticated, codes.PermissionDenied:
		return http.StatusForbidden
	case codes.InvalidArgument, codes.NotFound:
		// Not 404, which means something else from n8n.
		return http.StatusUnprocessableEntity
	}
	return http.StatusServiceUnavailable
}

package intake

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/hookguard/hookguard/internal/problem"
)

// Token guards an endpoint that workflows call.
type Token [sha256.Size]byte

// NewToken keeps only the secret's hash, which also hides its length from a timing attack.
func NewToken(secret string) Token { return sha256.Sum256([]byte(secret)) }

// read returns the body of a POST that bears the token, or answers and reports false.
func (t Token) read(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, bool) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if given := NewToken(secret); !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(given[:], t[:]) != 1 {
		w.Header().Set("WWW-Authenticate", "Bearer")
		problem.Write(w, http.StatusUnauthorized, "send the configured token as Authorization: Bearer <token>")
		return nil, false
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		problem.Write(w, http.StatusMethodNotAllowed, "use POST")
		return nil, false
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if invalid, ok := errors.AsType[*Error](unreadable(err)); ok {
		problem.Write(w, invalid.Status, invalid.Detail)
		return nil, false
	}
	return body, true
}

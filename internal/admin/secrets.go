package admin

import (
	"net/http"
	"time"

	"github.com/hookguard/hookguard/internal/handover"
	"github.com/hookguard/hookguard/internal/operator"
)

// SecretList is the answer to GET /routes/{name}/secrets. It has no configured secret, only those from handshakes.
type SecretList struct {
	Secrets []handover.Secret `json:"secrets"`
}

func (a api) secrets(r *http.Request) (SecretList, error) {
	name := r.PathValue("name")
	if a.desk.Routes[name] == nil {
		return SecretList{}, operator.ErrNoRoute
	}
	secrets, err := handover.List(r.Context(), a.desk.Store, name, time.Now())
	return SecretList{append([]handover.Secret{}, secrets...)}, err
}

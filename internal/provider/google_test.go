package provider

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGooglesKeysAreFetchedSeldomAndOutlastAnOutage(t *testing.T) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	var fetches atomic.Int32
	var published atomic.Pointer[string]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		if id := published.Load(); id != nil {
			_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: private.Public(), KeyID: *id}}})
		}
	}))
	defer server.Close()
	p, err := New(Options{Name: googlePubSub, ServiceAccount: "push@example.com", Audience: "hooks", KeysURL: server.URL})
	require.NoError(t, err)

	now := time.Now()
	verify := func(keyID string, after time.Duration) error {
		now = now.Add(after)
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: jose.JSONWebKey{Key: private, KeyID: keyID}}, nil)
		require.NoError(t, err)
		token, err := jwt.Signed(signer).Claims(map[string]any{
			"iss": "accounts.google.com", "aud": "hooks", "email": "push@example.com", "email_verified": true, "exp": now.Add(time.Hour).Unix(),
		}).Serialize()
		require.NoError(t, err)
		_, _, err = p.Verify(Message{Header: http.Header{"Authorization": {"Bearer " + token}}}, now)
		return err
	}
	assert.ErrorAs(t, verify("a", 0), new(*NotReadyError))
	published.Store(new("a"))
	assert.NoError(t, verify("a", firstKeysPause))
	for range 3 {
		assert.Equal(t, Wrong, reasonFor(verify("unknown", time.Second)))
	}
	assert.EqualValues(t, 2, fetches.Load())

	published.Store(new("b"))
	assert.NoError(t, verify("b", keysPause), "a new key is found")
	published.Store(nil)
	assert.NoError(t, verify("b", keysLife), "an old one serves while none can be fetched")
	assert.ErrorAs(t, verify("c", 0), new(*NotReadyError))
	published.Store(new("c"))
	assert.Equal(t, Wrong, reasonFor(verify("b", keysPause)), "a withdrawn one is dropped")
}

package event

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAStoredFirstFormStaysReadable(t *testing.T) {
	amended := Envelope{Request: Request{Method: http.MethodPost, URI: "/new", Header: http.Header{}}}
	decoded, err := DecodeEnvelope(string(amended.Encode()) + "\x04/old\x01\x01A\x01\x01b\x01\x03was")
	require.NoError(t, err)
	require.Equal(t, &Original{Request: Request{Method: http.MethodPost, URI: "/old", Header: http.Header{"A": {"b"}}}, Body: "was", BodyReplaced: true}, decoded.Original)
}

package idempotency

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func identityOf(t testing.TB, body string, volatile ...string) Identity {
	id, err := Reader{MaxBody: 1 << 20, Volatile: volatile}.Identify(httptest.NewRequest(http.MethodPost, "/", nil), []byte(body))
	require.NoError(t, err)
	return id
}

func TestContentIgnoresOnlyTheOrderOfMembers(t *testing.T) {
	long := `"` + strings.Repeat("x", 100) + `"`
	for _, same := range [][2]string{
		{`{"a":1,"b":[{"c":"}\"","d":{}},[]]}`, `{ "b":[{"d":{},"c":"}\""},[]], "a":1 }`},
		{`[{"a":{"x":` + long + `,"y":2},"b":null}]`, `[{"b":null,"a":{"y":2,"x":` + long + `}}]`},
		{`{"a":1,"try":1}`, `{"try":2,"a":1}`},
		{`[{"a":1,"try":1}]`, `[{"try":2,"a":1}]`},
	} {
		a, b := identityOf(t, same[0], "try"), identityOf(t, same[1], "try")
		assert.Equal(t, a.Content, b.Content, same)
	}
	for _, different := range [][2]string{
		{`[1,2]`, `[2,1]`}, {`{"a":1,"b":2}`, `{"a":2,"b":1}`}, {`{"a":1,"a":2}`, `{"a":2,"a":1}`}, {`{"a":1,"\u0061":2}`, `{"\u0061":2,"a":1}`},
		{`{"a":{"b":1},"c":2}`, `{"a":{"b":1,"c":2}}`}, {`{"a":1}`, `{"a":"1"}`}, {`[[1],2]`, `[[1,2]]`}, {`{"a":{"try":1}}`, `{"a":{"try":2}}`},
		{`{"a":9007199254740993}`, `{"a":9007199254740992}`}, {"b=1&a=2", "a=2&b=1"}, {`{"a":1}`, `{"a":1,}`},
	} {
		assert.NotEqual(t, identityOf(t, different[0], "try").Content, identityOf(t, different[1], "try").Content, different)
	}
	assert.Equal(t, digest([]byte(`{"b":1,"a":2}`)), identityOf(t, `{"b":1, "a":2}`).Fingerprint, "stored keys have this")
}

func FuzzContent(f *testing.F) {
	f.Add(`{"b":[1,{"z":"\\","a":{}}],"a":"x"}`)
	f.Add(strings.Repeat(`{"a":[`, 4000) + strings.Repeat("]}", 4000))
	f.Fuzz(func(t *testing.T, body string) {
		var members map[string]json.RawMessage
		if json.Unmarshal([]byte(body), &members) != nil || len(body) > 1<<19 {
			return
		}
		var forward, backward []string
		for name, value := range members {
			quoted, _ := json.Marshal(name)
			forward = append(forward, string(quoted)+":"+string(value))
			backward = append([]string{forward[len(forward)-1]}, backward...)
		}
		assert.Equal(t, identityOf(t, "{"+strings.Join(forward, ",")+"}").Content, identityOf(t, "{"+strings.Join(backward, ",")+"}").Content)
	})
}

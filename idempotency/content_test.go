package idempotency

import (
	"bytes"
	"encoding/hex"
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

// agreeWithEncodingJSON holds the reader against json.Compact, by which earlier releases made their fingerprints.
func agreeWithEncodingJSON(t *testing.T, body string) {
	var want bytes.Buffer
	wantErr := json.Compact(&want, []byte(strings.TrimPrefix(body, "\uFEFF")))
	switch got, err := parseJSON([]byte(body), nil); {
	case wantErr == nil:
		require.NoError(t, err, "%q", body)
		require.Equal(t, want.String(), string(got.text))
	case strings.Contains(wantErr.Error(), "exceeded max depth"):
		require.ErrorIs(t, err, ErrTooDeep)
	default:
		require.ErrorIs(t, err, errNotJSON, "%q", body)
	}
}

var jsonSamples = []string{
	`{"b":[1,-0.5e+3,{"z":"\\ \u00e9\"","a":{}}],"a":"a longer text, with é: [and] {marks}","\u0061":[true,false,null,[]]}`,
	"\uFEFF [ {\n\t\"try\" : 10E2 ,\r\n \"k\" : \" , \" } , 0 ]\n", `"text"`, `-12.5`, `null`, ``,
}

// mutations returns the samples, and each with one byte dropped, put in or replaced.
func mutations() (bodies []string) {
	for _, sample := range jsonSamples {
		bodies = append(bodies, sample)
		for at := range len(sample) {
			bodies = append(bodies, sample[:at], sample[:at]+sample[at+1:])
			for _, c := range []byte(" \n\x00\x1f\x7f\x80\xa2\xdc\"\\,:[]{}0e.-+u") {
				bodies = append(bodies, sample[:at]+string([]byte{c})+sample[at:], sample[:at]+string([]byte{c})+sample[at+1:])
			}
		}
	}
	return bodies
}

func TestJSONIsReadAsEncodingJSONReadsIt(t *testing.T) {
	for _, body := range mutations() {
		agreeWithEncodingJSON(t, body)
	}
	for _, depth := range []int{maxJSONDepth, maxJSONDepth + 1} {
		agreeWithEncodingJSON(t, strings.Repeat("[ ", depth)+strings.Repeat("]", depth))
		agreeWithEncodingJSON(t, strings.Repeat(`{"a":`, depth)+"1"+strings.Repeat("}", depth))
		agreeWithEncodingJSON(t, strings.Repeat("[", depth)+` "broken`)
	}
}

func FuzzJSON(f *testing.F) {
	for _, sample := range jsonSamples {
		f.Add(sample)
	}
	f.Fuzz(agreeWithEncodingJSON)
}

func TestContentIsAStoredFormat(t *testing.T) {
	var sums []string
	for _, sample := range jsonSamples {
		content := identityOf(t, sample, "try").Content
		sums = append(sums, hex.EncodeToString(content[:8]))
	}
	assert.Equal(t, []string{"b48f2ec266deaf44", "61f70f449dfcde96", "6ced06d6e4f01457", "4c799f7147e88925", "559c736972b6c52c", "e3b0c44298fc1c14"}, sums)
}

package readable

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestOnlyLargeBodiesWaitForATurn(t *testing.T) {
	defer func(shared chan struct{}) { turns = shared }(turns)
	large, gzipped := bytes.Repeat([]byte("x"), smallText+1), http.Header{"Content-Encoding": {"gzip"}}
	pack := func(body []byte) []byte {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(body)
		require.NoError(t, w.Close())
		return packed.Bytes()
	}
	for name, read := range map[string]func(http.Header, []byte){
		"WithText": func(h http.Header, body []byte) { WithText(h, body, func(string) {}) },
		"Source":   func(h http.Header, body []byte) { Source(h, body) },
		"Show":     func(h http.Header, body []byte) { Show(h, body, 100) },
		"Contains": func(h http.Header, body []byte) { Contains(h, body, "x") },
		"Compare":  func(h http.Header, body []byte) { Compare(h, body, h, body) },
	} {
		synctest.Test(t, func(t *testing.T) {
			turns = make(chan struct{}, 1) // only one of the test's own lets it see who waits
			turns <- struct{}{}
			read(gzipped, pack(large[1:]))
			done := make(chan struct{}, 2)
			go func() { read(gzipped, pack(large)); done <- struct{}{} }()
			go func() { read(nil, large); done <- struct{}{} }()
			synctest.Wait()
			require.Empty(t, done, name)
			<-turns
			synctest.Wait()
			require.Len(t, done, 2, name)
			require.Empty(t, turns, name)
		})
	}
}

package idempotency

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/tidwall/gjson"
)

// Errors for a request that can't be identified.
var (
	ErrTooLarge   = errors.New("the body is too large once decompressed")
	ErrCorrupt    = errors.New("the body does not match its Content-Encoding")
	ErrTooDeep    = errors.New("the JSON body nests more than 10000 levels deep")
	ErrKeyTooLong = fmt.Errorf("the key is longer than %d bytes", MaxKeyBytes)
)

// Decompress undoes a Content-Encoding of gzip, deflate or br, reading at most
// limit bytes. It returns a body in any other encoding as it is.
func Decompress(encoding string, body []byte, limit int64) ([]byte, error) {
	if len(body) == 0 {
		return body, nil
	}
	var (
		reader io.Reader
		err    error
	)
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "gzip", "x-gzip":
		reader, err = gzip.NewReader(bytes.NewReader(body))
	case "deflate":
		reader, err = zlib.NewReader(bytes.NewReader(body))
	case "br":
		reader = brotli.NewReader(bytes.NewReader(body))
	default:
		return body, nil
	}
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(reader, limit+1))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	case int64(len(body)) > limit:
		return nil, ErrTooLarge
	}
	return body, nil
}

// without returns JSON content with the named members left out. The result is only fit to hash.
func without(content []byte, names []string) []byte {
	document := gjson.ParseBytes(content)
	kept := make([]byte, 0, len(content))
	for _, item := range document.Array() { // an object is its own only item
		if !item.IsObject() {
			kept = append(kept, item.Raw...)
		} else {
			for name, value := range item.ForEach {
				if !slices.Contains(names, name.Str) {
					kept = append(append(append(append(kept, name.Raw...), ':'), value.Raw...), ',')
				}
			}
		}
		kept = append(kept, '\n')
	}
	return kept
}

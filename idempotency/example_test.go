package idempotency_test

import (
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/hookguard/hookguard/idempotency"
)

func Example() {
	key, err := idempotency.ParseParts("json:webhookId")
	if err != nil {
		log.Fatal(err)
	}
	reader := idempotency.Reader{Keys: [][]idempotency.Part{key}, MaxBody: 1 << 20}
	seen := map[idempotency.Digest]*idempotency.Digest{}
	for _, body := range []string{`{"webhookId":7}`, `{ "webhookId": 7 }`, `{"webhookId":7,"total":1}`} {
		id, err := reader.Identify(httptest.NewRequest("POST", "/webhook/orders", nil), []byte(body))
		if err != nil {
			log.Fatal(err)
		}
		switch id.Against(seen[id.Slot]) {
		case idempotency.First:
			seen[id.Slot] = &id.Fingerprint
			fmt.Println(id.Key, "is new")
		case idempotency.Duplicate:
			fmt.Println(id.Key, "is a copy")
		case idempotency.Conflict:
			fmt.Println(id.Key, "has another body")
		}
	}
	// Output:
	// 7 is new
	// 7 is a copy
	// 7 has another body
}

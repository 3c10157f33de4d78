package n8n

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

func TestAnAppTriggersOutputIsFoundInAnySpellingOfItsBody(t *testing.T) {
	x := parseDetails(gjson.Parse(`{"id":"1","status":"success",
		"data":{"resultData":{"runData":{"On.message":[{"data":{"main":[[{"json":{"text":"é","n":1}}]]}}]}}},
		"workflowData":{"nodes":[{"name":"On.message","type":"n8n-nodes-base.slackTrigger","webhookId":"h1"}]}}`))
	assert.True(t, x.MayServe("/webhook/h1/webhook"))
	assert.False(t, x.MayServe("/webhook/h2/webhook"))
	for body, want := range map[string]bool{
		`{"text":"é","n":1}`:                        true,
		"\r\n { \"n\": 1.0, \"text\": \"\\u00e9\"}": true,
		`{"team":"t","event":{"text":"é","n":1}}`:   true,
		"\ufeff" + `{"text":"é","n":1}`:             true,
		`{"text":"é","n":2}`:                        false,
		`{"text":"é","n":1`:                         false,
		"":                                          false,
		"text=%C3%A9&n=1":                           false,
		strings.Repeat(`{"a":`, 100_000):            false,
	} {
		assert.Equal(t, want, x.Carries(ItemsOf([]byte(body))), "%.50s", body)
	}
}

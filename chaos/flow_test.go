package chaos

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hookguard/hookguard/internal/testkit"
)

// flow is what a route does with a request, which becomes `each` events.
type flow struct {
	each    int
	inOrder bool
	branch  string
	// options go into the route's block. delivery is what a branch needs to reach the receiver as its route does.
	options func(delivery string) string
	body    func(request, group int) string
	// carried checks a run whose URL is that of the request, and returns the events in it.
	carried func(t *testing.T, m mix, request int, hit testkit.Hit) []int
}

const partsEach = 8

var (
	plain    = &flow{each: 1, options: always(""), body: payload, carried: itself}
	followed = &flow{each: 1, options: always(""), body: payload, carried: itself}
	ordered  = &flow{each: 1, inOrder: true, options: always("order_by json:group"), body: payload, carried: itself}
	gathered = &flow{
		each: 1, inOrder: true, body: payload, carried: members,
		options: always("gather json:group {\nquiet 20ms\nmax_wait 100ms\nmax_events 10\n}"),
	}
	splitUp  = &flow{each: partsEach, options: always("split .\nkey json:0.webhookId"), body: array, carried: onePart}
	branched = &flow{
		each: 2, branch: ".copy", body: payload, carried: itselfOrCopy,
		options: func(delivery string) string { return "also copy {\n" + delivery + "\n}" },
	}
)

func always(options string) func(string) string {
	return func(string) string { return options }
}

func payload(request, group int) string {
	return fmt.Sprintf(`{"webhookId":"%d","group":%d}`, request, group)
}

func array(request, _ int) string {
	elements := make([]string, partsEach)
	for i := range elements {
		elements[i] = element(request, i+1)
	}
	return "[" + strings.Join(elements, ",") + "]"
}

func element(request, part int) string { return testkit.Payload(fmt.Sprint(request, "-", part)) }

func itself(t *testing.T, m mix, request int, hit testkit.Hit) []int {
	require.Equal(t, m.body(request), hit.Body)
	return []int{m.firstEvent(request)}
}

func itselfOrCopy(t *testing.T, m mix, request int, hit testkit.Hit) []int {
	return []int{itself(t, m, request, hit)[0] + strings.Count(hit.EventID(), ".copy_")}
}

func onePart(t *testing.T, m mix, request int, hit testkit.Hit) []int {
	part, err := strconv.Atoi(hit.Header.Get("Hookguard-Part"))
	require.NoError(t, err)
	require.Equal(t, "["+element(request, part)+"]", hit.Body)
	return []int{m.firstEvent(request) + part - 1}
}

func members(t *testing.T, m mix, newest int, hit testkit.Hit) (events []int) {
	var batch struct {
		Count  int
		Events []struct {
			Request int `json:"webhookId,string"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(hit.Body), &batch))
	for _, member := range batch.Events {
		require.Equal(t, newest%m.groups(), member.Request%m.groups())
		events = append(events, m.firstEvent(member.Request))
	}
	require.Len(t, events, batch.Count)
	require.Equal(t, newest, batch.Events[batch.Count-1].Request)
	return events
}

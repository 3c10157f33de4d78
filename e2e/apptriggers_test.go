//go:build e2e

package e2e

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

const (
	appTriggersPage = "../docs/app-triggers.md"
	vendorSecret    = "vendor-secret"
)

// vendors answers the calls with which the triggers register and delete their webhooks.
func vendors(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	answer := `{}`
	switch {
	case r.Host == "api.stripe.com":
		answer = `{"id":"we_1","status":"enabled","secret":"whsec_` + rand.Text() + `"}`
	case strings.Contains(string(body), "webhookCreate"):
		answer = `{"data":{"webhookCreate":{"success":true,"webhook":{"id":"hook"}}}}`
	case r.Host == "api.linear.app":
		answer = `{"data":{"webhooks":{"nodes":[]}}}`
	case r.Host == "shop.myshopify.com":
		answer = `{"webhooks":[],"webhook":{"id":1}}`
	}
	kit.Reply(http.StatusOK, answer, "Content-Type: application/json")(w, r)
}

// signer makes a vendor's request for an event. It shares no code with the presets.
type signer func(secret, id string, at time.Time) (body string, headers []string)

func mac(secret, text string) []byte {
	h := hmac.New(sha256.New, []byte(secret))
	h.Write([]byte(text))
	return h.Sum(nil)
}

func asStripe(secret, id string, at time.Time) (string, []string) {
	body := fmt.Sprintf(`{"id":%q,"type":"invoice.paid"}`, id)
	return body, []string{fmt.Sprintf("Stripe-Signature: t=%d,v1=%x", at.Unix(), mac(secret, fmt.Sprint(at.Unix(), ".", body)))}
}

func asSlack(secret, id string, at time.Time) (string, []string) {
	body := fmt.Sprintf(`{"type":"event_callback","event_id":%q,"event":{"type":"message","channel":"C1","text":%[1]q}}`, id)
	return body, []string{
		fmt.Sprint("X-Slack-Request-Timestamp: ", at.Unix()),
		fmt.Sprintf("X-Slack-Signature: v0=%x", mac(secret, fmt.Sprint("v0:", at.Unix(), ":", body))),
	}
}

func asLinear(secret, id string, at time.Time) (string, []string) {
	body := fmt.Sprintf(`{"action":"create","type":"Issue","data":{"id":%q},"webhookId":"hook","webhookTimestamp":%d}`, id, at.UnixMilli())
	return body, []string{"Linear-Delivery: " + id, fmt.Sprintf("Linear-Signature: %x", mac(secret, body))}
}

func asShopify(secret, id string, _ time.Time) (string, []string) {
	body := fmt.Sprintf(`{"name":%q}`, id)
	return body, []string{
		"X-Shopify-Webhook-Id: " + id, "X-Shopify-Topic: orders/create", "X-Shopify-Shop-Domain: shop.myshopify.com", "X-Shopify-Api-Version: 2024-07",
		"X-Shopify-Hmac-Sha256: " + base64.StdEncoding.EncodeToString(mac(secret, body)),
	}
}

// recipe is a trigger on a real n8n, behind the page's block for it.
type recipe struct {
	t   *testing.T
	n8n *n8nServer
	// name is that of the preset and of the route.
	name, workflow, secret string
	sign                   signer

	c      *kit.Caddy
	alerts *kit.Upstream
}

func newRecipe(t *testing.T, n8n *n8nServer, name string, sign signer) *recipe {
	return &recipe{t: t, n8n: n8n, name: name, secret: vendorSecret, sign: sign, c: kit.NewCaddy(t), alerts: kit.StartUpstream(t)}
}

func (r *recipe) path() string { return "/webhook/" + r.name + "-trigger-id/webhook" }

// trigger returns the recipe's node, with a new credential.
func (r *recipe) trigger(parameters, credentialType, credential string) node {
	x := newNode("Trigger", "n8n-nodes-base."+r.name+"Trigger", 1, parameters).at(r.name + "-trigger-id")
	id := r.n8n.create(r.t, "credentials", fmt.Sprintf(`{"name":%q,"type":%q,"data":%s}`, r.name, credentialType, credential))
	x.Credentials = map[string]credentialRef{credentialType: {ID: id, Name: r.name}}
	return x
}

func (r *recipe) publish(first node) {
	r.workflow = r.n8n.publishChain(r.t, first)
	r.awaitListening(true)
}

func (r *recipe) unpublish() {
	r.n8n.create(r.t, "workflows/"+r.workflow+"/deactivate", "{}")
	r.awaitListening(false)
}

// awaitListening asks by a GET, which starts nothing.
func (r *recipe) awaitListening(want bool) {
	kit.Within(r.t, n8nPatience, fmt.Sprint("n8n listens: ", want), func() bool {
		answer := kit.Send(r.t, kit.NewRequest(r.t, http.MethodGet, "http://"+r.n8n.Addr+r.path(), ""))
		return strings.Contains(answer.Body, "Did you mean to make a POST request?") == want
	})
}

// guard starts Caddy anew on the page's block, whose provider gets these lines in a block, and a secret unless they say unsigned.
func (r *recipe) guard(providerOptions string) {
	block := regexp.MustCompile(`(?s)\thookguard ` + r.path() + ` .*?\n\t}\n`).FindString(readFile(r.t, appTriggersPage))
	provider := regexp.MustCompile(`(provider \w+) \{env\.(\w+)\}`)
	require.Regexp(r.t, provider, block)
	r.c.Env = []string{provider.FindStringSubmatch(block)[2] + "=" + r.secret}
	switch providerOptions {
	case "unsigned":
		block = provider.ReplaceAllString(block, "$1 {\nunsigned\n}")
	case "":
	default:
		block = provider.ReplaceAllString(block, "$0 {\n"+providerOptions+"\n}")
	}
	r.c.Kill()
	r.c.Configure(kit.Config{
		App:  fmt.Sprintf("n8n http://%s {\napi_key %s\n}\nalert webhook http://%s", r.n8n.Addr, r.n8n.APIKey, r.alerts.Addr),
		Site: strings.ReplaceAll("hookguard /webhook/* n8n {\nto localhost:5678\n}\n"+block, "localhost:5678", r.n8n.Addr),
	})
	r.c.Start()
}

func (r *recipe) cli(args ...string) {
	r.t.Helper()
	_, stderr, err := r.c.Run(append([]string{"hookguard"}, args...)...)
	require.NoError(r.t, err, stderr)
}

func (r *recipe) send(id string, at time.Time) kit.Answer {
	body, headers := r.sign(r.secret, id, at)
	return r.c.Post(r.path(), body, headers...)
}

func (r *recipe) await(id, state string) kit.Event {
	r.t.Helper()
	var events []kit.Event
	has := func(ev kit.Event) bool { return ev.Key == id }
	kit.Within(r.t, n8nPatience, id+" is "+state, func() bool {
		events = r.c.Events(r.name, state)
		return slices.ContainsFunc(events, has)
	})
	return events[slices.IndexFunc(events, has)]
}

// wantACopyIsOneRun sends two events, each twice, and signs each request anew as a sender's retry is.
func (r *recipe) wantACopyIsOneRun() {
	for _, id := range []string{"first", "second"} {
		require.True(r.t, r.send(id, time.Now()).OK())
		r.await(id, "delivered")
		r.send(id, time.Now().Add(time.Second)).Want(r.t, http.StatusOK, "duplicate")
	}
	r.n8n.awaitSucceeded(r.t, r.workflow, 2)
}

// wideTolerance lets in an event that is as old as if it had waited out an outage.
const wideTolerance = "tolerance 1h"

// holdLate stores an event that n8n refuses for its age, and leaves the route paused.
func (r *recipe) holdLate(id string) {
	at := time.Now().Add(-10 * time.Minute)
	body, headers := r.sign(r.secret, id, at)
	kit.Send(r.t, kit.NewRequest(r.t, http.MethodPost, "http://"+r.n8n.Addr+r.path(), body, headers...)).Want(r.t, http.StatusUnauthorized, "")

	r.cli("pause", r.name)
	r.send(id, at).Want(r.t, http.StatusOK, "queued")
	received := r.await(id, "pending").ReceivedAt
	kit.Eventually(r.t, "hookguard counts the event as late", func() bool { return time.Since(received) > time.Second })
}

func (r *recipe) wantDeadLetter(id, cause string) kit.Event {
	r.t.Helper()
	ev := r.await(id, "dead")
	assert.Equal(r.t, cause, ev.Cause)
	kit.Eventually(r.t, "the dead letter is alerted", func() bool {
		return slices.ContainsFunc(r.alerts.Hits(), func(hit kit.Hit) bool { return strings.Contains(hit.Body, ev.ID) })
	})
	return ev
}

// keptSecret runs the page's command until it prints a secret other than the recipe's.
func (r *recipe) keptSecret() (secret string) {
	command := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(readFile(r.t, appTriggersPage))[1]
	kit.Within(r.t, n8nPatience, "n8n has a new secret", func() bool {
		cmd := exec.Command("bash", "-c", command)
		cmd.Env = append(cmd.Environ(), "N8N_URL=http://"+r.n8n.Addr, "N8N_API_KEY="+r.n8n.APIKey, "WORKFLOW="+r.workflow)
		out, _ := cmd.Output() // jq fails while there is no static data.
		secret = strings.TrimSpace(string(out))
		return secret != "" && secret != r.secret
	})
	return secret
}

func TestAppTriggers(t *testing.T) {
	mock := httptest.NewTLSServer(http.HandlerFunc(vendors))
	t.Cleanup(mock.Close)
	n8n := startN8n(t, "n8n", "VENDOR_MOCK_PORT="+portOf(mock.Listener.Addr().String()),
		fmt.Sprintf("NODE_OPTIONS=--require %q", filepath.Join(kit.Root(t), "e2e/testdata/vendors.cjs")))

	t.Run("stripe", func(t *testing.T) { testStripeTrigger(newRecipe(t, n8n, "stripe", asStripe)) })
	t.Run("slack", func(t *testing.T) { testSlackTrigger(newRecipe(t, n8n, "slack", asSlack)) })
	t.Run("linear", func(t *testing.T) { testLinearTrigger(newRecipe(t, n8n, "linear", asLinear)) })
	t.Run("shopify", func(t *testing.T) { testShopifyTrigger(newRecipe(t, n8n, "shopify", asShopify)) })
}

func testStripeTrigger(r *recipe) {
	r.publish(r.trigger(`{"events":["invoice.paid"]}`, "stripeApi", `{"secretKey":"sk_test"}`))
	r.secret = r.keptSecret()
	r.guard(wideTolerance)
	r.wantACopyIsOneRun()

	r.holdLate("late")
	r.cli("resume", r.name)
	r.await("late", "delivered")
	r.n8n.awaitSucceeded(r.t, r.workflow, 3)

	r.holdLate("under-the-old-secret")
	r.unpublish()
	r.n8n.create(r.t, "workflows/"+r.workflow+"/activate", "{}")
	r.secret = r.keptSecret()
	r.guard(wideTolerance)
	r.cli("resume", r.name)
	r.await("under-the-old-secret", "delivered")
	r.n8n.awaitSucceeded(r.t, r.workflow, 4)

	r.holdLate("amended")
	require.True(r.t, r.c.Admin(http.MethodPost, "/hookguard/events/"+r.await("amended", "pending").ID+"/amend", `{"body":"{\"type\":\"invoice.paid\",\"total\":1}"}`).OK())
	r.cli("resume", r.name)
	r.await("amended", "delivered")
	r.n8n.awaitSucceeded(r.t, r.workflow, 5)
}

func testSlackTrigger(r *recipe) {
	r.publish(r.trigger(`{"trigger":["message"],"watchWorkspace":true,"options":{}}`, "slackApi", `{"accessToken":"xoxb","signatureSecret":"`+vendorSecret+`"}`))
	r.guard(wideTolerance)
	r.wantACopyIsOneRun()

	r.holdLate("late")
	r.cli("resume", r.name)
	r.await("late", "delivered")

	r.guard("unsigned")
	r.holdLate("late-and-unsigned")
	r.cli("resume", r.name)
	r.wantDeadLetter("late-and-unsigned", "rejected")
	r.n8n.awaitSucceeded(r.t, r.workflow, 3)
}

func testLinearTrigger(r *recipe) {
	r.publish(r.trigger(`{"teamId":"team","resources":["issue"]}`, "linearApi", `{"apiKey":"key","signingSecret":"`+vendorSecret+`"}`))
	r.guard(wideTolerance)
	r.wantACopyIsOneRun()

	r.holdLate("late")
	r.cli("resume", r.name)
	dead := r.wantDeadLetter("late", "rejected")
	r.cli("replay", dead.ID)
	assert.Len(r.t, r.await("late", "dead").Attempts, 2, "the replay is refused too")
	r.n8n.awaitSucceeded(r.t, r.workflow, 2)

	// The way out.
	r.cli("pause", r.name)
	r.unpublish()
	r.publish(webhookNode(strings.TrimPrefix(r.path(), "/webhook/"), "onReceived"))
	r.cli("resume", r.name)
	r.cli("replay", "--route", r.name, "--cause", "rejected")
	r.await("late", "delivered")
	r.n8n.awaitSucceeded(r.t, r.workflow, 1)
}

func testShopifyTrigger(r *recipe) {
	publish := func(secret string) {
		r.publish(r.trigger(`{"authentication":"accessToken","topic":"orders/create"}`, "shopifyAccessTokenApi",
			`{"shopSubdomain":"shop","accessToken":"token","appSecretKey":"`+secret+`"}`))
	}
	publish("a-stale-secret")
	body, headers := r.sign(r.secret, "direct", time.Now())
	refusal := kit.Send(r.t, kit.NewRequest(r.t, http.MethodPost, "http://"+r.n8n.Addr+r.path(), body, headers...)).Want(r.t, http.StatusOK, "")
	assert.Contains(r.t, refusal.Body, "Webhook call received")

	r.guard("")
	require.True(r.t, r.send("refused", time.Now()).OK())
	dead := r.wantDeadLetter("refused", "interrupted")
	assert.Zero(r.t, r.n8n.Succeeded(r.t, r.workflow))

	r.unpublish()
	publish(vendorSecret)
	r.wantACopyIsOneRun()
	r.cli("replay", dead.ID)
	r.await("refused", "delivered")
	r.n8n.awaitSucceeded(r.t, r.workflow, 3)
}

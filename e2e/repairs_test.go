//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func (tr *trial) command(args ...string) string {
	tr.Helper()
	stdout, stderr, err := tr.c.Run(append([]string{"hookguard"}, args...)...)
	tr.NoError(err, stdout+stderr)
	return stdout + stderr
}

// stepNode calls the sink at a path with the event's key.
func stepNode(name, path string) node {
	return newNode(name, "n8n-nodes-base.httpRequest", 4.2, `{"method":"POST","url":"http://`+sinkAddr+path+`","sendBody":true,"specifyBody":"json",`+
		`"jsonBody":"={{ JSON.stringify({webhookId: $('Webhook').item.json.body.webhookId, executionId: $execution.id}) }}"}`)
}

// publishGuarded publishes a workflow with Header Auth, and waits until n8n checks that.
func (tr *trial) publishGuarded(path, secret string) string {
	hook := webhookNode(path, "onReceived")
	hook.Parameters = []byte(`{"httpMethod":"POST","path":"` + path + `","authentication":"headerAuth","options":{}}`)
	credential := tr.n8n.create(tr.T, "credentials", fmt.Sprintf(`{"name":%q,"type":"httpHeaderAuth","data":{"name":"X-Token","value":%q}}`, path, secret))
	hook.Credentials = map[string]credentialRef{"httpHeaderAuth": {ID: credential, Name: path}}
	id := tr.n8n.publishChain(tr.T, hook, stepNode("Before", "/before"), stepNode("Step", "/step"), stepNode("After", "/after"))
	tr.awaitAnswer(path, http.StatusForbidden)
	return id
}

func (tr *trial) awaitAnswer(path string, status int) {
	kit.Within(tr.T, n8nPatience, fmt.Sprint("n8n answers ", status, " at ", path), func() bool {
		return kit.Send(tr.T, kit.NewRequest(tr.T, http.MethodPost, "http://"+tr.n8n.Addr+"/webhook/"+path, "{}")).Code == status
	})
}

func (tr *trial) unpublish(workflow, path string) {
	tr.n8n.create(tr.T, "workflows/"+workflow+"/deactivate", "{}")
	tr.awaitAnswer(path, http.StatusNotFound)
}

func uniquePath(name string) string { return fmt.Sprint(name, "-", time.Now().UnixNano()) }

func TestRepairWaitingEventsAfterANewSecretAndPath(t *testing.T) {
	onBothStores(t, useN8n, options{route: "scope header:X-Token"}, func(tr *trial) {
		old, renamed := uniquePath("orders"), uniquePath("orders-v2")
		workflow, keys := tr.publishGuarded(old, "old"), eventIDs(tr.T, 31)
		post := func(key, token string) kit.Answer {
			return tr.c.Post("/webhook/"+old, kit.Payload(key), "X-Token: "+token)
		}
		tr.command("pause", "n8n")
		post(keys[0], "older").Want(tr.T, http.StatusAccepted, "queued")
		tr.command("resume", "n8n")
		kit.Eventually(tr.T, "the alert names the path and the fix", func() bool {
			return slices.ContainsFunc(tr.alerts.Hits(), func(hit kit.Hit) bool {
				return strings.Contains(hit.Body, "Path: /webhook/"+old) && strings.Contains(hit.Body, "hookguard amend")
			})
		})
		tr.command("pause", "n8n")
		for _, key := range keys[1:] {
			post(key, "old").Want(tr.T, http.StatusAccepted, "queued")
		}
		tr.unpublish(workflow, old)
		workflow = tr.publishGuarded(renamed, "new")

		tr.Contains(tr.command("amend", "--route", "n8n", "--path", "/webhook/"+old, "--new-path", "/webhook/"+renamed, "--header", "X-Token: new"), "31 of 31 amended")
		tr.command("resume", "n8n")
		tr.command("replay", "--route", "n8n", "--path", "/webhook/"+renamed)
		tr.command("status", "--wait", "--check", "--timeout", "3m")
		for _, key := range keys[1:] {
			post(key, "old").Want(tr.T, http.StatusOK, "duplicate")
		}
		tr.sink.WantEachRanOnce(keys)
		tr.Equal(31, tr.n8n.Succeeded(tr.T, workflow))
		tr.unpublish(workflow, renamed)
	})
}

func TestRepairIsNotNeededWithTheDocumentedSetUp(t *testing.T) {
	onBothStores(t, useN8n, options{}, func(tr *trial) {
		block := regexp.MustCompile(`(?s)\thookguard /webhook/orders .*?\n\t}\n`).FindString(readFile(tr.T, "../docs/repairs.md"))
		secretFile, keys := filepath.Join(tr.c.Dir, "secret"), eventIDs(tr.T, 30)
		deploy := func(path, secret string) string {
			tr.NoError(os.WriteFile(secretFile, []byte(secret), 0o600))
			tr.config.Site = strings.NewReplacer("orders-v2", path, "localhost:5678", tr.n8n.Addr, "/run/secrets/n8n", secretFile,
				"{env.SENDER_TOKEN}", "new-token", "{env.OLD_SENDER_TOKEN}", "old-token").Replace(block)
			tr.c.Configure(tr.config)
			tr.c.Reload()
			return tr.publishGuarded(path, secret)
		}
		old, renamed := uniquePath("orders"), uniquePath("orders-v2")
		workflow := deploy(old, "old")
		tr.command("pause", "orders")
		for _, key := range keys {
			tr.c.Post("/webhook/orders", kit.Payload(key), "X-Token: old-token").Want(tr.T, http.StatusOK, "queued")
		}
		tr.unpublish(workflow, old)
		workflow = deploy(renamed, "new")
		tr.command("resume", "orders", "--rate", "10")
		tr.command("status", "--wait", "--check", "--timeout", "3m")
		for _, key := range keys {
			tr.c.Post("/webhook/orders", kit.Payload(key), "X-Token: new-token").Want(tr.T, http.StatusOK, "duplicate")
		}
		tr.c.Post("/webhook/orders", kit.Payload("stranger")).Want(tr.T, http.StatusUnauthorized, "unauthorized")
		tr.sink.WantEachRanOnce(keys)
		tr.Equal(30, tr.n8n.Succeeded(tr.T, workflow))
		tr.Regexp(`ok +n8n API`, tr.command("doctor", "--config", "Caddyfile", "--quiet"))
		tr.unpublish(workflow, renamed)
	})
}

func TestRepairAMalformedField(t *testing.T) {
	onBothStores(t, useN8n, options{route: "provider stripe " + vendorSecret}, func(tr *trial) {
		path := uniquePath("invoices")
		workflow := tr.n8n.publishChain(tr.T, webhookNode(path, "onReceived"), stepNode("Before", "/before"),
			newNode("Total", "n8n-nodes-base.code", 2, `{"jsCode":"return [{json: {total: $('Webhook').first().json.body.amount.toFixed(2)}, pairedItem: 0}]"}`), stepNode("After", "/after"))
		kit.Within(tr.T, n8nPatience, "n8n listens", func() bool {
			return strings.Contains(kit.Send(tr.T, kit.NewRequest(tr.T, http.MethodGet, "http://"+tr.n8n.Addr+"/webhook/"+path, "")).Body, "Did you mean to make a POST")
		})
		send := func() kit.Answer {
			body, now := `{"id":"evt_1","webhookId":"k","amount":"12,50"}`, time.Now().Unix()
			return tr.c.Post("/webhook/"+path, body, fmt.Sprintf("Stripe-Signature: t=%d,v1=%x", now, mac(vendorSecret, fmt.Sprint(now, ".", body))))
		}
		id := send().Header.Get("Hookguard-Event-Id")
		tr.awaitEnd()
		dead := tr.c.AwaitState(id, "dead")
		tr.Equal([]string{"Total", "resume"}, []string{dead.N8n.Node, dead.Replay.Starts})
		stdout, _, err := tr.c.Run("hookguard", "amend", "--route", "n8n", "--header", "X-A: b")
		tr.Error(err, "by filter, a letter that can be resumed is left alone")
		tr.Contains(stdout, "--from-top")

		file := filepath.Join(tr.c.Dir, "body.json")
		tr.NoError(os.WriteFile(file, []byte(strings.Replace(tr.command("show", id, "--body"), `"12,50"`, "12.5", 1)), 0o600))
		tr.Contains(tr.command("amend", id, "--body", file), "from the top")
		tr.Contains(tr.command("replay", id), "has been amended")
		tr.awaitEnd()
		tr.Equal("delivered", tr.c.Event(id).State)
		send().Want(tr.T, http.StatusOK, "duplicate")
		tr.Equal([]int{2, 1, 1}, []int{len(tr.sink.Runs("/before")["k"]), len(tr.sink.Runs("/after")["k"]), tr.n8n.Succeeded(tr.T, workflow)})
		tr.unpublish(workflow, path)
	})
}

package provider

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	stripe "github.com/stripe/stripe-go/v85/webhook"
)

const oldSecret, newSecret = "whsec_b2xkIHNlY3JldA==", "whsec_bmV3IHNlY3JldA=="

func build(t testing.TB, name string, secrets ...string) *Provider {
	o := Options{Name: name, Secrets: secrets}
	if name == HMAC {
		o.Header, o.Algorithm, o.Encoding, o.Prefix = "X-Mac", "sha512", "base64url", "v="
	}
	if name == Token {
		o.Signature, o.Prefix = "header:Authorization", "Bearer "
	}
	p, err := New(o)
	require.NoError(t, err)
	return p
}

func signedSample(t testing.TB, p *Provider, at time.Time) Message {
	r, err := p.Sample(&url.URL{Scheme: "https", Host: "hooks.test", Path: "/in", RawQuery: "a=b%3Ac%20d"}, "1", nil, at)
	require.NoError(t, err)
	body, _ := io.ReadAll(r.Body)
	return Message{Method: r.Method, Host: r.Host, URI: r.URL.RequestURI(), Header: r.Header, Body: body}
}

func reasonOf(p *Provider, m Message, now time.Time) Reason {
	_, _, err := p.Verify(m, now)
	return reasonFor(err)
}

func TestStripeAgreesWithItsLibrary(t *testing.T) {
	p, now := build(t, "stripe", newSecret, oldSecret), time.Now()
	ours := signedSample(t, p, now)
	assert.NoError(t, stripe.ValidatePayload(ours.Body, ours.Header.Get("Stripe-Signature"), newSecret))

	then := now.Add(-time.Hour)
	theirs := stripe.GenerateTestSignedPayload(&stripe.UnsignedPayload{Payload: []byte(`{"id":"é"}`), Secret: oldSecret, Timestamp: then})
	m := Message{Header: http.Header{"Stripe-Signature": {theirs.Header + ",v0=00,v1=" + hex.EncodeToString(make([]byte, 32))}}, Body: theirs.Payload}
	assert.Empty(t, reasonOf(p, m, then))
	assert.Error(t, stripe.ValidatePayload(m.Body, m.Header.Get("Stripe-Signature"), oldSecret))
	p.Resign(&m, now)
	assert.NoError(t, stripe.ValidatePayload(m.Body, m.Header.Get("Stripe-Signature"), oldSecret), "the secret that signed it signs again")
	build(t, "stripe", newSecret).Resign(&m, now)
	assert.NoError(t, stripe.ValidatePayload(m.Body, m.Header.Get("Stripe-Signature"), newSecret), "once it is retired, the first does")
}

func TestStandardWebhooksAgreesWithItsLibrary(t *testing.T) {
	library, err := standardwebhooks.NewWebhook(oldSecret)
	require.NoError(t, err)
	p, now := build(t, "svix", oldSecret), time.Now()
	ours := signedSample(t, p, now)
	assert.NoError(t, library.Verify(ours.Body, ours.Header))

	then, body := now.Add(-time.Hour), []byte(`{"é":1}`)
	signature, err := library.Sign("msg_{time}", then, body)
	require.NoError(t, err)
	theirs := func(family string) Message {
		return Message{Body: body, Header: http.Header{
			family + "-Id": {"msg_{time}"}, family + "-Timestamp": {strconv.FormatInt(then.Unix(), 10)}, family + "-Signature": {"v2,x " + signature},
		}}
	}
	m, svix := theirs("Webhook"), theirs("Svix")
	assert.Empty(t, reasonOf(p, m, then))
	assert.Empty(t, reasonOf(p, svix, then))
	assert.Error(t, library.Verify(body, m.Header))
	p.Resign(&m, now)
	assert.NoError(t, library.Verify(body, m.Header))

	assert.Equal(t, "msg_{time}", p.KeyHeader(svix.Header).Get("Webhook-Id"))
	svix.Header.Add("Svix-Id", "another")
	assert.Equal(t, Wrong, reasonOf(p, svix, then), "a second id would change the key")
}

// sharingSecrets lists the presets that hookguard can sign for with the route's own secret.
func sharingSecrets() []string {
	return slices.DeleteFunc(Names(), func(name string) bool {
		return slices.Contains([]string{IdempotencyKey, "highlevel", "sendgrid", "discord", "discord-events"}, name)
	})
}

// secretsFor returns the old and the new secret in a form that the preset takes.
func secretsFor(name string) (old, fresh string) {
	if name == "airtable" {
		return strings.TrimPrefix(oldSecret, "whsec_"), strings.TrimPrefix(newSecret, "whsec_")
	}
	return oldSecret, newSecret
}

func TestThereAreAtLeast45Vendors(t *testing.T) {
	assert.GreaterOrEqual(t, len(Names())-len([]string{HMAC, Token, IdempotencyKey}), 45)
}

func TestEverySharedSecretScheme(t *testing.T) {
	now := time.Now()
	for _, name := range sharingSecrets() {
		if _, err := New(Options{Name: name}); name != "notion" && name != "asana" {
			assert.ErrorContains(t, err, "needs its secret", name)
		}
		old, fresh := secretsFor(name)
		rotating, m := build(t, name, fresh, old), signedSample(t, build(t, name, old), now)
		assert.Empty(t, reasonOf(rotating, m, now), name)
		assert.Equal(t, Wrong, reasonOf(build(t, name, fresh), m, now), name)
		assert.Equal(t, Missing, reasonOf(rotating, Message{Header: http.Header{}, Body: []byte(`{"value":[]}`)}, now), name)
		if rotating.tolerance == 0 || name == HMAC {
			continue
		}
		late := now.Add(rotating.tolerance + 2*time.Second)
		assert.Equal(t, Stale, reasonOf(rotating, m, late), name)
		assert.Equal(t, Stale, reasonOf(rotating, m, now.Add(-rotating.tolerance-2*time.Second)), name)
		assert.Greater(t, cmp.Or(rotating.Window, 3*day), rotating.tolerance, "%s: a captured request would outlive its key", name)

		lenient, err := New(Options{Name: name, Secrets: []string{fresh, old}, ToleranceOff: true})
		require.NoError(t, err, name)
		assert.Empty(t, reasonOf(lenient, m, late), name)
		body := string(m.Body)
		if lenient.Resign(&m, late); name != "linear" && name != "mailgun" { // theirs is in the body
			assert.Empty(t, reasonOf(build(t, name, old), m, late), name)
		}
		assert.Equal(t, body, string(m.Body), name)
	}
}

func TestAnAmendedBodyIsSignedWhereThatCanBeDone(t *testing.T) {
	now := time.Now()
	var unsigned []string
	for _, name := range sharingSecrets() {
		old, fresh := secretsFor(name)
		p, first := build(t, name, fresh, old), signedSample(t, build(t, name, old), now)
		_, position, _ := p.Verify(first, now)
		assert.Equal(t, 2, position, name)

		m := first
		m.Header, m.Body = first.Header.Clone(), append(slices.Clip(first.Body), ' ')
		m.Header.Del(p.SignatureHeader())
		body := string(m.Body)
		p.SignAmended(&m, first, now)
		if assert.Equal(t, body, string(m.Body), name); reasonOf(build(t, name, old), m, now) != "" {
			unsigned = append(unsigned, name)
		}
	}
	assert.Empty(t, unsigned)

	token, err := New(Options{Name: Token, Secrets: []string{"old"}, Header: "X-Token"})
	require.NoError(t, err)
	m := Message{Header: http.Header{"X-Token": {"amended"}}}
	token.SignAmended(&m, Message{Header: http.Header{"X-Token": {"old"}}}, now)
	assert.Equal(t, "amended", m.Header.Get("X-Token"))
}

func TestPublicKeys(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	legacy, _ := rsa.GenerateKey(rand.Reader, 2048)
	asPEM := func(der []byte, _ error) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "KEY", Bytes: der}))
	}
	p, now := build(t, "highlevel", asPEM(x509.MarshalPKIXPublicKey(public)), asPEM(x509.MarshalPKIXPublicKey(&legacy.PublicKey))), time.Now()
	for _, secret := range []string{asPEM(x509.MarshalPKCS8PrivateKey(private)), asPEM(x509.MarshalPKCS8PrivateKey(legacy))} {
		m := signedSample(t, build(t, "highlevel", secret), now)
		assert.Empty(t, reasonOf(p, m, now))
		assert.NotEmpty(t, reasonOf(build(t, "highlevel"), m, now))
	}

	stamp := strconv.FormatInt(now.Unix(), 10)
	m := Message{Body: []byte("{}"), Header: http.Header{"Webhook-Id": {"1"}, "Webhook-Timestamp": {stamp},
		"Webhook-Signature": {"v1a," + base64.StdEncoding.EncodeToString(ed25519.Sign(private, []byte("1."+stamp+".{}")))}}}
	p = build(t, "svix", "whpk_"+base64.StdEncoding.EncodeToString(public))
	p.Resign(&m, now.Add(time.Hour))
	assert.Empty(t, reasonOf(p, m, now))
	m.Body = []byte("[]")
	assert.Equal(t, Wrong, reasonOf(p, m, now))
}

func TestSignedURLs(t *testing.T) {
	now := time.Now()
	for _, name := range []string{"twilio", "hubspot", "square"} {
		p := build(t, name, oldSecret)
		m := signedSample(t, p, now)
		for host, want := range map[string]Reason{"hooks.test:8443": "", "inner": Wrong} {
			m.Host = host
			assert.Equal(t, want, reasonOf(p, m, now), name, host)
		}
		m.Host = "inner"
		p, _ = New(Options{Name: name, Secrets: []string{oldSecret}, PublicURL: "https://hooks.test/"})
		assert.Empty(t, reasonOf(p, m, now), name)
	}
	for signed, want := range map[string]Reason{"{}": "", "POSThttps://h/in{}": "", "PUThttps://h/in{}": Wrong} {
		sum := sha256.Sum256([]byte(oldSecret + signed))
		m := Message{Method: "POST", Host: "h", URI: "/in", Body: []byte("{}"), Header: http.Header{"X-Hubspot-Signature": {hex.EncodeToString(sum[:])}}}
		assert.Equal(t, want, reasonOf(build(t, "hubspot", oldSecret), m, now), signed)
	}
}

func TestEveryNotificationOfABatchNeedsTheClientState(t *testing.T) {
	for body, want := range map[string]Reason{
		`{"value":[{"clientState":"s"},{"clientState":"s"}]}`: "",
		`{"value":[{"clientState":"s"},{"clientState":"x"}]}`: Wrong,
		`{"value":[{"ClientState":"s"},{"clientState":"s"}]}`: Missing,
		`{"value":[{"clientState":"s"}],"value":[{}]}`:        Missing,
		`{"value":`: Malformed,
	} {
		assert.Equal(t, want, reasonOf(build(t, "microsoft-graph", "s"), Message{Body: []byte(body)}, time.Now()), body)
	}
}

func TestGitLabsSigningTokenIsNoPlainToken(t *testing.T) {
	p, now := build(t, "gitlab", oldSecret, "plain"), time.Now()
	for token, want := range map[string]Reason{"plain": "", oldSecret: Wrong, "old secret": Wrong} {
		assert.Equal(t, want, reasonOf(p, Message{Header: http.Header{"X-Gitlab-Token": {token}}}, now), token)
	}
	assert.Empty(t, reasonOf(p, signedSample(t, p, now), now))
}

func TestMercadoPagoSignsWhatARequestHas(t *testing.T) {
	p, now := build(t, "mercadopago", "s"), time.Now()
	for _, c := range []struct {
		query, requestID, signed string
		want                     Reason
	}{
		{"data.id=Ab", "r", "id:Ab;request-id:r;", ""},
		{"data.id=Ab", "r", "id:ab;request-id:r;", ""},
		{"data.id=1", "", "id:1;", ""},
		{"", "r", "request-id:r;", ""},
		{"data.id=added", "r", "request-id:r;", Wrong},
		{"data.id=1&data.id=2", "r", "request-id:r;", Missing},
	} {
		for _, stamp := range []string{strconv.FormatInt(now.Unix(), 10), strconv.FormatInt(now.UnixMilli(), 10)} {
			m := Message{URI: "/in?" + c.query, Header: http.Header{
				"X-Request-Id": {c.requestID}, "X-Signature": {"ts=" + stamp + ", v1=" + hexMAC("s", c.signed+"ts:"+stamp+";")},
			}}
			p.tolerance = time.Minute
			assert.Equal(t, c.want, reasonOf(p, m, now), c)
		}
	}
}

// FuzzVerify puts one text in each header, the query and the body of a sample that another secret has signed.
func FuzzVerify(f *testing.F) {
	now := time.Now()
	samples := map[*Provider]Message{}
	for _, name := range sharingSecrets() {
		old, fresh := secretsFor(name)
		samples[build(f, name, old)] = signedSample(f, build(f, name, fresh), now)
	}
	for _, s := range described {
		samples[describe(f, s, "AAAA")] = signedSample(f, describe(f, s, "BBBB"), now)
	}
	_, private, _ := ed25519.GenerateKey(nil)
	der, _ := x509.MarshalPKCS8PrivateKey(private)
	for _, p := range []*Provider{build(f, "highlevel"), build(f, "discord", strings.Repeat("ab", 32))} {
		samples[p] = signedSample(f, build(f, p.Name, base64.StdEncoding.EncodeToString(der)), now)
	}
	for _, seed := range []string{"", "t=1,v1=", "ts=-1;h1=zz;;", "v1,AAAA v1a,", "sha256=", "v0=\xff", "99999999999999999999", "<body>", "ssl_check=1&x", "webhook_id=1",
		"sig=%zz&ts=1&ts=2", `{"signature":{"signature":[],"timestamp":1e999}}`, `{"verification_token":"\n"}`, `{"events":[]}`, `{"type":1}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for p, sample := range samples {
			query, body := sample, sample
			query.URI, body.Body = "/in?"+text, []byte(text)
			changed := []Message{query, body}
			for name := range sample.Header {
				m := sample
				m.Header = m.Header.Clone()
				m.Header[name] = []string{text}
				changed = append(changed, m)
			}
			for _, m := range changed {
				// Only an answer of hookguard's own keeps a request that has no error from the upstream.
				if handshake, _, err := p.Verify(m, now); err == nil && !strings.Contains(text, oldSecret[:20]) {
					require.True(t, handshake != nil && handshake.Reply != nil, p.Name)
				}
			}
		}
	})
}

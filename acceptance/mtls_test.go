package acceptance

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// tlsIdentity is a self-signed certificate, which is its own authority.
type tlsIdentity struct {
	certFile, keyFile string
	pair              tls.Certificate
}

func newTLSIdentity(t *testing.T, name string) tlsIdentity {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	dir := t.TempDir()
	id := tlsIdentity{certFile: filepath.Join(dir, "cert.pem"), keyFile: filepath.Join(dir, "key.pem")}
	require.NoError(t, os.WriteFile(id.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	require.NoError(t, os.WriteFile(id.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	id.pair, err = tls.LoadX509KeyPair(id.certFile, id.keyFile)
	require.NoError(t, err)
	return id
}

// startMTLS serves, as server, only the holder of the client's certificate.
func startMTLS(t *testing.T, server, client tlsIdentity, handler http.HandlerFunc) (addr string) {
	s := httptest.NewUnstartedServer(handler)
	s.EnableHTTP2 = true
	s.TLS = &tls.Config{Certificates: []tls.Certificate{server.pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	s.TLS.ClientCAs.AddCert(client.pair.Leaf)
	s.StartTLS()
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

func TestMTLSToAnHTTPUpstream(t *testing.T) {
	t.Parallel()
	server, client := newTLSIdentity(t, "n8n.test"), newTLSIdentity(t, "hookguard.test")
	addr := startMTLS(t, server, client, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s sent %s", r.TLS.PeerCertificates[0].Subject.CommonName, body)
	})
	site := func(clientAuth string) kit.Config {
		return kit.Config{Site: directive(route, longWait, "retry {\nattempts 1\nmax_age 1s\n}", fmt.Sprintf(
			"deliver {\nreverse_proxy %s {\ntransport http {\ntls_trust_pool file %s\ntls_server_name n8n.test\n%s\n}\n}\n}",
			addr, server.certFile, clientAuth))}
	}
	c := kit.StartCaddy(t, site("tls_client_auth "+client.certFile+" "+client.keyFile))
	answer := c.Post(hook, kit.Payload("a")).Want(t, http.StatusOK, "delivered")
	assert.Equal(t, "hookguard.test sent "+kit.Payload("a"), answer.Body)

	c.Configure(site(""))
	c.Reload()
	c.Post(hook, kit.Payload("b")).Want(t, http.StatusAccepted, "dead")
}

// The example names files, so it can be validated only where they exist.
func TestTheDocumentedMTLSConfigurationIsValid(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(kit.Root(t), "docs/configuration.md"))
	require.NoError(t, err)
	_, example, found := strings.Cut(string(page), "```Caddyfile\n")
	require.True(t, found)
	example, _, _ = strings.Cut(example, "```")
	id := newTLSIdentity(t, "hookguard.test")
	c := kit.NewCaddy(t)
	c.WriteConfig("Caddyfile", strings.NewReplacer(
		"/etc/hookguard/ca.pem", id.certFile, "/etc/hookguard/client.pem", id.certFile, "/etc/hookguard/client.key", id.keyFile).Replace(example))
	assert.NoError(t, c.Validate())
}

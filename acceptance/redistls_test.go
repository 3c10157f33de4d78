package acceptance

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// selfSigned writes one file that serves as authority, certificate and key, for both ends.
func selfSigned(t *testing.T) string {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "redis"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "redis.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return path
}

func TestRedisWithTLSAnACLUserAndAPrefix(t *testing.T) {
	t.Parallel()
	file, port, up := selfSigned(t), kit.FreePort(t), kit.StartUpstream(t)
	redis := kit.StartRedis(t, "--tls-port", fmt.Sprint(port), "--tls-cert-file", file, "--tls-key-file", file, "--tls-ca-cert-file", file)
	require.NoError(t, redis.Client().ACLSetUser(t.Context(), "guard", strings.Fields("on >hunter2 ~team:* +@all -@dangerous +info")...).Err())
	line := fmt.Sprintf("store redis rediss://guard:hunter2@%s {\nprefix team:\ntls_ca %s\ntls_cert %[2]s\ntls_key %[2]s\n}\n", kit.Loopback(port), file)
	c := guard(t, kit.Store{Line: line}, up, longWait)
	c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "delivered")
	c.Post(hook, kit.Payload("1")).Want(t, http.StatusOK, "duplicate")
	require.Regexp(t, `ok +store`, command(t, c, 0, "doctor"))

	c.Configure(config(kit.Store{Line: strings.Replace(line, "tls_ca "+file, "tls_ca "+selfSigned(t), 1)}, up))
	c.Reload()
	wantRefused(t, c.Post(hook, kit.Payload("2")))
	require.NotContains(t, c.Logs(), "hunter2")
}

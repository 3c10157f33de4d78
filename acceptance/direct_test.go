package acceptance

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

// `to` has a short way to a single upstream, which must not show on either side.
func TestToSendsAndAnswersWhatReverseProxyDoes(t *testing.T) {
	t.Parallel()
	up := kit.StartUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Link", "</early>")
		w.WriteHeader(http.StatusEarlyHints)
		kit.Reply(http.StatusCreated, "for "+r.Host, "Via: 1.1 inner", "Server: n8n", "Connection: X-Hop", "X-Hop: 1", "Keep-Alive: timeout=5",
			"Alt-Svc: h3=\":1\"", "Trailer: X-Sum", "Set-Cookie: a=1")(w, r)
		w.Header().Set("X-Sum", "1")
	})
	ways := map[string]string{"short": "to " + up.Addr, "long": "deliver {\nreverse_proxy " + up.Addr + "\n}"}
	c := kit.NewCaddy(t)
	socket, trusting := filepath.Join(c.Dir, "s"), kit.Loopback(kit.FreePort(t))
	var site string
	for name, way := range ways {
		site += fmt.Sprintf("@%[1]s header Way %[1]s\nhookguard @%[1]s %[1]s {\n%s\n%s\n}\n", name, way, longWait)
	}
	renamed := func(to string) string {
		return strings.NewReplacer("short {", "short"+to+" {", "long {", "long"+to+" {").Replace(site)
	}
	c.Configure(kit.Config{
		Options: "servers " + trusting + " {\ntrusted_proxies static 127.0.0.1\n}", Site: site,
		Extra: kit.Site(trusting, renamed("2")) + "http:// {\nbind unix/" + socket + "\n" + renamed("3") + "}\n",
	})
	c.Start()

	const forwarded = "X-Forwarded-For: 192.0.2.1\r\nX-Forwarded-For: 192.0.2.2\r\nX-Forwarded-Proto: ftp\r\nX-Forwarded-Proto: https\r\nX-Forwarded-Host: outer\r\n"
	for _, entrance := range [][2]string{{"tcp", c.Addr}, {"tcp", trusting}, {"unix", socket}} {
		for _, request := range []string{
			"POST /a%2Fb/../c?x=%20&y HTTP/1.1\r\nHost: hooks.example:8\r\nUser-Agent: s\r\nAccept-Encoding: br\r\nContent-Length: 2\r\n\r\n{}",
			"PUT /a HTTP/1.0\r\n\r\n",
			"POST /a HTTP/1.1\r\nHost: h\r\n" + forwarded + "Via: 1.0 outer\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n",
			"POST /a HTTP/1.1\r\nHost: h\r\nX-Forwarded-For:\r\nX-Forwarded-Host:\r\n\r\n",
			"DELETE /a HTTP/1.1\r\nHost: h\r\nTe: gzip, trailers\r\nKeep-Alive: 1\r\nProxy-Authorization: p\r\nProxy-Connection: c\r\nConnection: X-Hop\r\nX-Hop: 1\r\n\r\n",
		} {
			type seen struct {
				hit    kit.Hit
				answer kit.Answer
			}
			by := map[string]seen{}
			for way := range ways {
				answer := exchange(t, entrance[0], entrance[1], strings.Replace(request, "\r\n", "\r\nWay: "+way+"\r\n", 1))
				hits := up.Hits()
				hit := hits[len(hits)-1]
				require.Equal(t, answer.Want(t, http.StatusCreated, "delivered").Header.Get("Hookguard-Event-Id"), hit.EventID())
				for _, own := range []string{"Way", "Hookguard-Event-Id", "Date"} {
					hit.Header.Del(own)
					answer.Header.Del(own)
				}
				by[way] = seen{kit.Hit{Method: hit.Method, URI: hit.URI, Header: hit.Header, Body: hit.Body}, answer}
			}
			require.Equal(t, by["long"], by["short"], "%s %s", entrance, request)
		}
	}
}

func exchange(t *testing.T, network, address, request string) kit.Answer {
	conn, err := net.Dial(network, address)
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, request)
	require.NoError(t, err)
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	require.NoError(t, err)
	return kit.Answer{Code: answer.StatusCode, Header: answer.Header, Body: string(body)}
}

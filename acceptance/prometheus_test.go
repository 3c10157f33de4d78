package acceptance

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func deployPath(t *testing.T, name string) string {
	return filepath.Join(kit.Root(t), "deploy", name)
}

func readDeployed(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(deployPath(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// prometheusServer is the host:port of a real Prometheus.
type prometheusServer string

// startPrometheus scrapes each of the jobs' addresses, with the shipped rules loaded.
func startPrometheus(t *testing.T, jobs map[string]string) prometheusServer {
	t.Helper()
	dir, addr := t.TempDir(), kit.Loopback(kit.FreePort(t))
	settings := fmt.Sprintf("global: {scrape_interval: 1s}\nrule_files: [%q]\nscrape_configs:\n", deployPath(t, "prometheus/rules.yml"))
	for job, target := range jobs {
		settings += fmt.Sprintf("- {job_name: %s, static_configs: [{targets: [%q]}]}\n", job, target)
	}
	file := filepath.Join(dir, "prometheus.yml")
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("prometheus", "--config.file", file, "--storage.tsdb.path", dir, "--web.listen-address", addr)
	process := kit.Spawn(t, cmd, new(kit.Output))
	t.Cleanup(process.Kill)
	process.Await(t, kit.Patience, "Prometheus is ready", func() bool {
		answer, err := kit.Try(kit.NewRequest(t, http.MethodGet, "http://"+addr+"/-/ready", ""))
		return err == nil && answer.OK()
	})
	return prometheusServer(addr)
}

// matches reports whether a query, which must be valid, returns any series.
func (p prometheusServer) matches(t *testing.T, query string) bool {
	t.Helper()
	answer := kit.Send(t, kit.NewRequest(t, http.MethodGet, "http://"+string(p)+"/api/v1/query?query="+url.QueryEscape(query), ""))
	if !answer.OK() {
		t.Fatalf("Prometheus refuses %s: %v", query, answer)
	}
	var reply struct {
		Data struct{ Result []json.RawMessage }
	}
	answer.Decode(t, &reply)
	return len(reply.Data.Result) > 0
}

func (p prometheusServer) await(t *testing.T, query string) {
	t.Helper()
	kit.Eventually(t, query, func() bool { return p.matches(t, query) })
}

func dashboardQueries(t *testing.T) []string {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(readDeployed(t, "grafana/dashboard.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	variables := strings.NewReplacer("$job", "admin", "$route", route, "$__rate_interval", "1m")
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

func TestPrometheusScrapesAcrossReload(t *testing.T) {
	t.Parallel()
	up, channel := kit.StartUpstream(t), kit.StartUpstream(t)
	metricsSite := kit.Loopback(kit.FreePort(t))
	settings := config(kit.Store{Line: "alert webhook http://" + channel.Addr}, up, longWait)
	settings.Extra = kit.Site(metricsSite, "metrics /metrics")
	c := kit.NewCaddy(t)
	c.Configure(settings)
	prometheus := startPrometheus(t, map[string]string{"admin": c.AdminAddr, "site": metricsSite})
	c.Start()

	wantEverything := func(delivered int) {
		t.Helper()
		for _, job := range []string{"admin", "site"} {
			prometheus.await(t, fmt.Sprintf(`caddy_hookguard_attempts_total{job=%q, outcome="delivered"} == %d`, job, delivered))
		}
		named := readDeployed(t, "prometheus/rules.yml") + readDeployed(t, "grafana/dashboard.json")
		names := regexp.MustCompile(`caddy_hookguard_\w+`).FindAllString(named, -1)
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			prometheus.await(t, name)
		}
	}
	wantEverything(0)
	c.Post(hook, kit.Payload("before")).Want(t, http.StatusOK, "delivered")
	c.Reload()
	c.Post(hook, kit.Payload("after")).Want(t, http.StatusOK, "delivered")
	wantEverything(2)

	for _, query := range dashboardQueries(t) {
		prometheus.await(t, query)
	}
}

func TestPrometheusRules(t *testing.T) {
	t.Parallel()
	if out, err := exec.Command("promtool", "test", "rules", deployPath(t, "prometheus/rules_test.yml")).CombinedOutput(); err != nil {
		t.Fatalf("promtool test rules: %v\n%s", err, out)
	}
}

func TestDeployedCaddyfilesValidate(t *testing.T) {
	t.Parallel()
	deploy := os.DirFS(deployPath(t, ""))
	nested, err := fs.Glob(deploy, "*/Caddyfile")
	if err != nil || len(nested) == 0 {
		t.Fatalf("found %v under deploy/: %v", nested, err)
	}
	for _, name := range append(nested, "Caddyfile", "../Caddyfile.example", "../tools/demo/Caddyfile") {
		t.Run(name, func(t *testing.T) {
			c := kit.NewCaddy(t)
			hash := "$2a$04$" + strings.Repeat("a", 53)
			c.Env = []string{
				"REDIS_URL=redis://" + kit.Loopback(kit.FreePort(t)), "CONSOLE_PASSWORD_HASH=" + hash,
				"N8N_URL=http://localhost:5678", "N8N_API_KEY=k", "HOOKGUARD_FOLLOW=import follow",
				"HOOKGUARD_LOG=" + filepath.Join(c.Dir, "hookguard.log"),
				"DEMO_ADMIN=" + c.AdminAddr, "DEMO_PORT=8080", "DEMO_RECEIVER=" + c.Addr, "DEMO_PASSWORD_HASH=" + hash,
			}
			c.WriteConfig("Caddyfile", readDeployed(t, name))
			if err := c.Validate(); err != nil {
				t.Error(err)
			}
		})
	}
}

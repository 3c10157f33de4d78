//go:build e2e

package e2e

import (
	"testing"

	kit "github.com/hookguard/hookguard/internal/testkit"
)

func TestFollowOnTheLast1x(t *testing.T) {
	n8n := startN8n(t, "n8n-1.123.81")
	onBothStores(t, n8n.itself, options{}, one529Each)

	t.Run("it answers before it writes the execution", func(t *testing.T) {
		tr := newTrial(t, n8n, kit.Store{}, options{})
		keys := tr.post("broken", 300)
		tr.awaitEnd()
		tr.Equal(len(keys), tr.c.Route("n8n").Dead)
	})
}

func TestOtherVersions(t *testing.T) {
	for _, version := range []string{"2.36.8", "1.113.3"} {
		t.Run(version, func(t *testing.T) {
			tr := newTrial(t, startN8n(t, "n8n-"+version), kit.Store{}, options{})
			report, _, err := tr.c.Run("hookguard", "doctor", "--quiet")
			tr.NoError(err, report)
			tr.Contains(report, "/webhook/auth uses Header Auth")
			one529Each(tr)
		})
	}
	t.Run("1.110.1 is too old", func(t *testing.T) {
		tr := newTrial(t, startN8n(t, "n8n-1.110.1"), kit.Store{}, options{})
		keys := tr.post("unreported", 20)
		tr.awaitSteps("/after", 20)
		tr.awaitEnd()
		tr.Empty(tr.wantNoneSilent(keys))
		report, _, err := tr.c.Run("hookguard", "doctor", "--quiet")
		tr.Error(err)
		tr.Contains(report, "older than 1.113")
		tr.Contains(tr.alerts.AwaitHits(1)[0].Body, "too old")
		tr.Len(tr.messages(), 1)
	})
}

package monitor

import (
	"context"

	"go.uber.org/zap"

	"github.com/hookguard/hookguard/internal/alert"
	"github.com/hookguard/hookguard/internal/store"
)

const causeDamaged = "store_damaged"

// Damage returns what is wrong with each file that is in use.
func (m *Monitor) Damage() []store.Damage {
	if m.Files == nil {
		return nil
	}
	return m.Files()
}

// reportDamage tells people what the check of a file found when it was opened, short of the file being unusable.
func (m *Monitor) reportDamage() {
	for _, file := range m.Damage() {
		summary := file.Summary()
		if summary == "" {
			continue
		}
		m.Client.Log.Error("a file was found damaged, and is in use", zap.String("path", file.Path), zap.String("damage", summary))
		a := alert.Alert{Cause: causeDamaged, Title: "A file was found damaged, and is in use", Error: file.Path + ": " + summary, Hint: "Check its disk."}
		if m.Client.Call("", func(ctx context.Context) error { return m.Alerts.Add(ctx, a.Error, a) }) != nil {
			m.Alerts.AddUnstored(a.Error, a)
		}
	}
}

// checkFiles alerts at once, and not after Thresholds.For, since damage doesn't pass.
func (m *Monitor) checkFiles() {
	a, unusable := alert.Alert{Cause: causeDamaged, Title: "A file is damaged, and is not in use"}, false
	for _, file := range m.Damage() {
		if file.Unusable != nil && !unusable {
			a.Error, a.Hint, unusable = file.Unusable.Error(), file.Unusable.Fix(), true
		}
	}
	m.Memory.conditions.observe(a, unusable, 0, m.Client.Log, m.fromMemory(a, unusable))
}

package chaos

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// column is one of a table in docs/chaos.md.
type column[Row any] struct {
	title string
	count func(Row) int
}

var (
	promiseColumns = []column[balance]{
		{"Events", func(b balance) int { return b.events }},
		{"Faults", func(b balance) int { return b.faults }},
		{"Power cuts", func(b balance) int { return b.powerCuts }},
		{"Acknowledged", func(b balance) int { return b.acknowledged }},
		{"Lost", func(b balance) int { return len(b.lost) }},
		{"Dead letters never run", func(b balance) int { return len(b.deadNeverRun) }},
		{"Repeated with no cause", func(b balance) int { return len(b.noCause) }},
		{"Repeated after a cut-off", func(b balance) int { return len(b.cutOff) }},
	}
	flowColumns = []column[balance]{
		{"Overtaken", func(b balance) int { return len(b.overtaken) }},
		{"Late after a cut-off", func(b balance) int { return len(b.late) }},
		{"In two batches", func(b balance) int { return len(b.inTwoBatches) }},
		{"Half stored", func(b balance) int { return len(b.halfStored) }},
	}
	followedColumns = []column[balance]{
		{"Followed", func(b balance) int { return b.followed }},
		{"Succeeded", func(b balance) int { return len(b.succeeded) }},
		{"Succeeded after a resume", func(b balance) int { return len(b.resumed) }},
		{"Dead letters", func(b balance) int { return len(b.dead) }},
		{"Failed unseen", func(b balance) int { return len(b.failedUnseen) }},
		{"Resumed too often", func(b balance) int { return len(b.resumedTooMuch) }},
	}
)

// named is a table's row.
type named[Row any] struct {
	name string
	row  Row
}

// table leaves out the rows without a name, whose set-ups were not picked or did not finish.
func table[Row any](columns []column[Row], rows []named[Row]) string {
	var text strings.Builder
	text.WriteString("| Set-up |")
	for _, c := range columns {
		fmt.Fprintf(&text, " %s |", c.title)
	}
	fmt.Fprintf(&text, "\n|%s\n", strings.Repeat(" --- |", len(columns)+1))
	for _, r := range rows {
		if r.name == "" {
			continue
		}
		fmt.Fprintf(&text, "| `%s` |", r.name)
		for _, c := range columns {
			fmt.Fprintf(&text, " %s |", withCommas(c.count(r.row)))
		}
		text.WriteString("\n")
	}
	return text.String()
}

func withCommas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", withCommas(n/1000), n%1000)
}

func TestTable(t *testing.T) {
	columns := []column[int]{{"Events", func(n int) int { return n }}}
	require.Equal(t, "| Set-up | Events |\n| --- | --- |\n| `file` | 1,000,020 |\n", table(columns, []named[int]{{"file", 1_000_020}, {}}))
}

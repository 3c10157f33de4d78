package intake

import (
	"net/http"

	"github.com/hookguard/hookguard/internal/delivery"
	"github.com/hookguard/hookguard/internal/n8n"
)

// Reports takes the payloads of n8n's Error Trigger.
type Reports struct {
	// Gate has the route of delivery.NewReportRoute.
	Gate  *Gate
	Token Token
}

// Serve stores one report.
func (p Reports) Serve(e *delivery.Engine, w http.ResponseWriter, r *http.Request) {
	g := p.Gate
	body, ok := p.Token.read(w, r, g.Route.MaxBody)
	if !ok {
		return
	}
	fault, err := n8n.ParseReport(body)
	if err != nil {
		g.fail(w, &Error{http.StatusBadRequest, err.Error()})
		return
	}
	request := snapshot(r)
	request.Header = http.Header{"Content-Type": {"application/json"}}
	answer, err := e.AcceptReport(g.Route, fault, request)
	if err != nil {
		g.fail(w, err)
		return
	}
	g.answer(w, answer)
}

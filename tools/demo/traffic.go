package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"time"
)

type payload struct {
	ID       string `json:"webhookId"`
	Type     string `json:"type"`
	Customer string `json:"customer"`
	Cents    int    `json:"amount_cents"`
}

// stream is one kind of event, which comes once in `every` ticks.
type stream struct {
	every                int
	path, kind, customer string
	// again, if set, sends the event a second time, after this change.
	again func(*payload)
}

var streams = []stream{
	{every: 2, path: "orders", kind: "order", customer: "Alder Books"},
	{every: 3, path: "leads", kind: "lead", customer: "Juniper Tea"},
	{every: 5, path: "billing/invoice", kind: "invoice", customer: "Kelp Cosmetics"},
	{every: 11, path: "orders", kind: "order", customer: "Larch Tools", again: func(*payload) {}},
	{every: 13, path: "orders", kind: "order", customer: "Birch Bakery"},
	{every: 67, path: "orders", kind: "order", customer: "Cobalt Cycles"},
	{every: 83, path: "orders", kind: "order", customer: "Dune Outfitters"},
	{every: 127, path: "leads", kind: "lead", customer: "Ember Lighting"},
	{every: 151, path: "billing/invoice", kind: "invoice", customer: "Fjord Freight"},
	{every: 199, path: "leads", kind: "lead", customer: "Garnet Games"},
	{every: 251, path: "leads", kind: "lead", customer: "Heron Hotels"},
	{every: 601, path: "orders", kind: "order", customer: "Maple Audio", again: func(p *payload) { p.Cents += 500 }},
	{every: 401, path: "billing/refund", kind: "refund", customer: "Nettle Garden"},
	{every: 701, path: "billing/refund", kind: "refund", customer: "Onyx Optics"},
	{every: 907, path: "billing/refund", kind: "refund", customer: "Pine Paper"},
}

// sendTraffic sends until ctx ends. Every stream starts on the first tick, so no page is empty for long.
func sendTraffic(ctx context.Context, site string) {
	serial := 1000
	for tick := 0; sleep(ctx, 100*time.Millisecond+rand.N(500*time.Millisecond)); tick++ {
		for _, s := range streams {
			if tick%s.every != 0 {
				continue
			}
			serial++
			event := payload{ID: fmt.Sprint(s.kind, "-", serial), Type: s.kind + ".created", Customer: s.customer, Cents: 500 + rand.N(30000)}
			go func() {
				if err := s.send(ctx, site, event); err != nil && ctx.Err() == nil {
					log.Print("demo: ", err)
				}
			}()
		}
	}
}

func (s stream) send(ctx context.Context, site string, event payload) error {
	url := site + "/webhook/" + s.path
	if err := post(ctx, url, event); err != nil || s.again == nil {
		return err
	}
	s.again(&event)
	return post(ctx, url, event)
}

func post(ctx context.Context, url string, event payload) error {
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

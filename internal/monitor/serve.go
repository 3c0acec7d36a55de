package monitor

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// The endpoints.
const (
	HealthPath  = "/healthz"
	ReadyPath   = "/readyz"
	MetricsPath = "/metrics"
)

// requestTimeout is well above reportWait.
const requestTimeout = 10 * time.Second

// Serve answers on listener until stop is called.
func (m *Monitor) Serve(listener net.Listener) (stop func()) {
	mux := http.NewServeMux()
	// A restart cures neither a site that is down nor a stopped route, and would interrupt the other routes.
	mux.HandleFunc("GET "+HealthPath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET "+ReadyPath, m.answerReady)
	// Two tables share a name while one replaces the other, which must not cost the other series.
	mux.Handle("GET "+MetricsPath, promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	server := &http.Server{Handler: mux, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: 2 * time.Minute}
	go func() { _ = server.Serve(listener) }() // It outlasts failed accepts, and ends when it is closed.
	return func() { server.Close() }
}

// answerReady quotes no error, since one can hold a row's values and anyone who reaches the port may ask.
func (m *Monitor) answerReady(w http.ResponseWriter, _ *http.Request) {
	inspections := m.inspect()
	ready, lines := len(inspections) > 0, ""
	for _, in := range inspections {
		ok, words := in.readiness()
		ready, lines = ready && ok, lines+fmt.Sprintf("%s: %s\n", in.job, words)
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if !ready {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprint(w, lines)
}

func (in inspection) readiness() (ready bool, words string) {
	state := in.State()
	if words = string(state); in.report == nil {
		return false, words + ", waiting for answers"
	}
	for _, dependency := range in.report.unreachable {
		words += fmt.Sprintf(", %s unreachable", dependency)
	}
	return (state == Active || state == Standby) && len(in.report.unreachable) == 0, words
}

// Probe returns what the program that listens on address answers at path, with an error unless that is a success.
func Probe(ctx context.Context, address, path string) (answer string, err error) {
	const longestAnswer = 1 << 20
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", err
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = loopback
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(host, port)+path, nil)
	if err != nil {
		return "", err
	}
	// The default transport would send it to a proxy that the environment names.
	client := http.Client{Timeout: requestTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return "", fmt.Errorf("no program answers on %s: %w", address, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, longestAnswer))
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s", strings.TrimPrefix(path, "/"), response.Status)
	}
	return string(body), err
}

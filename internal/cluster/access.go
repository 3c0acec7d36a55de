// Package cluster holds what any use of a Kafka cluster needs: logging in, creating topics safely,
// judging their settings and naming permissions. No error of it quotes a secret.
package cluster

import (
	"net"
	"net/url"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/finding"
)

// Access says how to reach a cluster.
type Access struct {
	Brokers []string
	TLS     *TLS  // nil for plain text
	SASL    *SASL // nil for no login
}

// Options returns those of a client. It reads no file: each connection does, and so finds a rotated one.
func (a Access) Options() []kgo.Opt {
	options := []kgo.Opt{kgo.SeedBrokers(a.Brokers...)}
	if a.TLS != nil {
		options = append(options, kgo.Dialer(a.TLS.dial))
	}
	if a.SASL != nil {
		options = append(options, kgo.SASL(a.SASL.mechanism(a.TLS)))
	}
	return options
}

// Exposures warns of secrets that would cross a network in the clear.
func (a Access) Exposures() (findings []finding.Finding) {
	if a.SASL == nil {
		return nil
	}
	remote := slices.ContainsFunc(a.Brokers, func(broker string) bool {
		host, _, _ := net.SplitHostPort(broker)
		return !isLoopback(host)
	})
	if remote && a.TLS == nil && (a.SASL.Mechanism == Plain || a.SASL.Mechanism == OAuthBearer) {
		findings = append(findings, finding.Finding{Level: finding.Warning,
			Message: "sasl " + a.SASL.Mechanism + " sends its secret unencrypted: add `tls: true`"})
	}
	if endpoint, err := url.Parse(a.SASL.TokenURL); err == nil && endpoint.Scheme == "http" && !isLoopback(endpoint.Hostname()) {
		findings = append(findings, finding.Finding{Level: finding.Warning,
			Message: "token_url sends the client's secret unencrypted: use https://"})
	}
	return findings
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

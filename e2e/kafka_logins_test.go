package e2e

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// tokenEndpoint serves the client-credentials flow. Like some real ones, it repeats a wrong secret in its refusal.
func tokenEndpoint(issued *atomic.Int64) *httptest.Server {
	return httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, secret, _ := r.BasicAuth()
		if secret != secretWord || r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "kafka" || r.FormValue("audience") != "east" {
			w.WriteHeader(http.StatusUnauthorized)
			_ = json.NewEncoder(w).Encode(settings{"error": "invalid_client", "error_description": r.Form.Encode()})
			return
		}
		issued.Add(1)
		_ = json.NewEncoder(w).Encode(settings{"access_token": token(id, time.Hour), "token_type": "Bearer", "expires_in": 3600})
	}))
}

func testLogins(t *testing.T, k secureKafka) {
	p := discreet(shopPipeline(t, servers[len(servers)-1]))
	var issued atomic.Int64
	endpoint := tokenEndpoint(&issued)
	defer endpoint.Close()
	withClient := func(secret string) settings {
		block := k.login(p, settings{
			"mechanism": "OAUTHBEARER", "token_url": endpoint.URL + "/token?key=" + secretWord, "client_id": "millrace", "client_secret": secret,
			"scopes": "kafka", "audience": "east", "extensions": settings{"logicalCluster": "one"},
		})
		both := slices.Concat(k.Authority.PEM, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: endpoint.Certificate().Raw}))
		block["tls"] = settings{"ca_file": p.file("both.pem", both)}
		return block
	}
	k.grant(t, "millrace", "Describe", "topic", p.name+".*")
	scram := settings{"mechanism": "SCRAM-SHA-256", "username": "millrace", "password": kafkaPassword}
	const accepted, wrongPassword = "Ready.", "check sasl.username and sasl.password"

	for _, c := range []struct {
		name  string
		kafka settings
		want  string
	}{
		{"TLS", settings{"brokers": k.TLS, "tls": k.trust(p)}, accepted},
		{"TLS by another name", settings{"brokers": k.TLS, "tls": settings{"ca_file": "ca.pem", "server_name": "broker"}}, accepted},
		{"mutual TLS", k.withCertificate(p, "millrace", k.Authority), accepted},
		{"PLAIN", k.withPassword(p, "plain", "millrace", kafkaPassword), accepted},
		{"SCRAM-SHA-256", k.withPassword(p, "SCRAM-SHA-256", "millrace", kafkaPassword), accepted},
		{"SCRAM-SHA-512", k.withPassword(p, "SCRAM-SHA-512", "millrace", kafkaPassword), accepted},
		{"SCRAM without TLS", settings{"brokers": k.SASLWithoutTLS, "sasl": scram}, accepted},
		{"a token file", k.withToken(p, "millrace", time.Hour), accepted},
		{"client credentials", withClient(secretWord), accepted},

		{"a wrong PLAIN password", k.withPassword(p, "PLAIN", "millrace", secretWord), wrongPassword},
		{"a wrong SCRAM password", k.withPassword(p, "SCRAM-SHA-512", "millrace", secretWord), wrongPassword},
		{"an expired token", k.withToken(p, "late", -time.Hour), "refused the OAuth token"},
		{"a token in its file's place", k.login(p, settings{"mechanism": "OAUTHBEARER", "token_file": token("millrace", time.Hour)}), "sasl.token_file"},
		{"a wrong client secret", withClient(secretWord + "x"), "HTTP 401 invalid_client"},
		{"an unknown authority", settings{"brokers": k.TLS, "tls": true}, "certificate is not trusted"},
		{"a wrong name", settings{"brokers": k.TLS, "tls": settings{"ca_file": "ca.pem", "server_name": "other"}}, "certificate is not trusted"},
		{"a missing authority", settings{"brokers": k.TLS, "tls": settings{"ca_file": "none.pem"}}, "tls.ca_file names: no such file"},
		{"no client certificate", settings{"brokers": k.MutualTLS, "tls": k.trust(p)}, "client certificate"},
		{"a stranger's certificate", k.withCertificate(p, "stranger", k.stranger), "client certificate"},
		{"plain text to TLS", settings{"brokers": k.TLS}, "`tls"},
		{"TLS to plain text", settings{"brokers": k.Brokers(), "tls": true}, "is that the broker's TLS port?"},
		{"no login", settings{"brokers": k.SASL, "tls": k.trust(p)}, "`sasl`"},
		{"a needless login", settings{"brokers": k.Brokers(), "sasl": scram}, "this port takes no login"},
		{"a mechanism not offered", settings{"brokers": k.SASLWithoutTLS, "sasl": k.withToken(p, "other", time.Hour)["sasl"]}, "choose a sasl.mechanism"},
	} {
		p.kafka = c.kafka
		check := p.launch("millrace check")
		eventually(t, "check exits", check.exited)
		if !strings.Contains(check.Output(), c.want) {
			t.Errorf("%s: %q is missing from:\n%s", c.name, c.want, check.Output())
		}
	}
	if issued.Load() != 1 {
		t.Errorf("one command fetched %d tokens, want one for all its connections", issued.Load())
	}

	p.kafka = k.withPassword(p, "SCRAM-SHA-512", "capture", secretWord)
	p.start("capture")
	p.requireStop("capture", wrongPassword)
}

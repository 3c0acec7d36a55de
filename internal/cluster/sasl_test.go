package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-db/millrace/internal/retry"
)

func TestClientsShareATokenUntilItIsRefused(t *testing.T) {
	var issued atomic.Int64
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "token%d", "expires_in": 86400}`, issued.Add(1))
	}))
	defer endpoint.Close()
	login := &SASL{Mechanism: OAuthBearer, TokenURL: endpoint.URL, ClientID: "app", ClientSecret: "secret"}
	greetWith := func(want string) sasl.Session {
		t.Helper()
		session, greeting, err := login.mechanism(nil).Authenticate(t.Context(), "broker")
		if err != nil || !strings.Contains(string(greeting), want) {
			t.Fatalf("got %q and %v, want %s", greeting, err, want)
		}
		return session
	}
	greetWith("token1")
	login.issued.at = login.issued.at.Add(-2 * refusedTokenPause)
	if _, _, err := greetWith("token1").Challenge([]byte(`{"status": "invalid_token"}`)); !errors.Is(err, errTokenRefused) {
		t.Fatalf("a refusal gives %v", err)
	}
	greetWith("token2")
	login.issued.at = login.issued.at.Add(-2 * refusedTokenPause)
	greetWith("token2")
}

func TestABrokerOutOfReachGetsAWayOut(t *testing.T) {
	for _, cause := range []error{&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}, context.DeadlineExceeded} {
		if err := Describe("look up topics", cause); retry.IsFinal(err) || !errors.Is(err, cause) || !strings.Contains(err.Error(), "advertise") {
			t.Errorf("%v gives %v", cause, err)
		}
	}
}

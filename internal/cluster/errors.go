package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/retry"
)

const grantACLs = "grant the ACLs that `millrace check` lists"

// refusals are the broker's answers that only a person can change, with the way out where their own words give none.
var refusals = []refusal{
	{kerr.SaslAuthenticationFailed, "check sasl.username and sasl.password"},
	{kerr.UnsupportedSaslMechanism, "choose a sasl.mechanism that this port of the broker offers"},
	{kerr.IllegalSaslState, "this port takes no login: use the broker's SASL port, or remove `sasl`"},
	{kerr.TopicAuthorizationFailed, grantACLs},
	{kerr.GroupAuthorizationFailed, grantACLs},
	{kerr.TransactionalIDAuthorizationFailed, grantACLs},
	{kerr.ClusterAuthorizationFailed, grantACLs},
	{kerr.InvalidReplicationFactor, "lower topics.replicas and topics.min_in_sync, or add brokers"},
	{kerr.PolicyViolation, "create the topic yourself, and Millrace uses it as it is"},
	{kerr.InvalidConfig, "create the topic yourself, and Millrace uses it as it is"},
	{kerr.InvalidRecord, "`millrace check` looks at the topic's settings"},
	{kerr.MessageTooLarge, "raise the topic's max.message.bytes"},
	{kerr.InvalidTopicException, ""},
	{kerr.TopicDeletionDisabled, ""},
}

type refusal struct {
	answer error
	wayOut string
}

// Describe says what was being done when a client failed, adds the way out, and marks what needs a person. It keeps nil.
func Describe(doing string, err error) error {
	if err == nil {
		return nil
	}
	described := func(wayOut string) error {
		if wayOut == "" {
			return fmt.Errorf("kafka: %s: %w", doing, err)
		}
		return fmt.Errorf("kafka: %s: %w; %s", doing, err, wayOut)
	}
	if at := slices.IndexFunc(refusals, func(r refusal) bool { return errors.Is(err, r.answer) }); at >= 0 {
		return retry.Stop(described(refusals[at].wayOut))
	}
	return described(connectionAdvice(err))
}

func connectionAdvice(err error) string {
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "the broker's certificate is not trusted: give its authority as tls.ca_file, or the name in it as tls.server_name"
	case network != nil && network.Op == "remote error": // an alert of TLS
		return "the broker wants a client certificate that it trusts: check tls.cert_file and tls.key_file"
	case strings.Contains(err.Error(), "tls alert record"): // the client has no type for this
		return "this port needs TLS: add `tls: true`"
	case errors.As(err, new(*kgo.ErrFirstReadEOF)) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE):
		return "unless the broker is restarting, check that `tls`, its client certificate and `sasl` match this port"
	case network != nil && network.Op == "dial":
		return "check `brokers`, that the broker runs, and that this machine reaches the address that it advertises"
	case errors.Is(err, context.DeadlineExceeded):
		return "no answer came in time: check that this machine reaches `brokers`, and the addresses that they advertise"
	}
	return ""
}

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// SecureKafka is a broker with an authorizer, and a listener for each way of logging in.
// A user may do nothing without an ACL, but anything goes at the plain listener that Brokers returns.
type SecureKafka struct {
	*Kafka
	Authority *Authority // signs the broker's certificate, for the name "broker", and those that it accepts
	// These are addresses. At MutualTLS a user is a certificate's name. SASL offers every mechanism,
	// and takes unsigned tokens; SASLWithoutTLS offers only SCRAM-SHA-256.
	TLS, MutualTLS, SASL, SASLWithoutTLS string
}

// StartSecureKafka returns a broker that knows these users by their passwords. ctx bounds only the start.
func StartSecureKafka(ctx context.Context, passwords map[string]string) (k *SecureKafka, err error) {
	k = &SecureKafka{}
	if k.Authority, err = NewAuthority(); err != nil {
		return nil, err
	}
	identity, err := k.Authority.Issue("broker")
	if err != nil {
		return nil, err
	}
	options := KafkaOptions{Settings: secureSettings(string(identity), string(k.Authority.PEM), passwords)}
	for name, at := range map[string]*string{"TLS": &k.TLS, "MUTUAL": &k.MutualTLS, "SASL": &k.SASL, "BARE": &k.SASLWithoutTLS} {
		port, err := FreePort()
		if err != nil {
			return nil, err
		}
		*at = address(port)
		options.Listeners = append(options.Listeners, name+"://"+*at)
	}
	if k.Kafka, err = StartKafka(ctx, options); err != nil {
		return nil, err
	}
	if err := k.addScramUsers(ctx, passwords); err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

func secureSettings(identity, authority string, passwords map[string]string) map[string]string {
	const security = "org.apache.kafka.common.security."
	var users strings.Builder
	for user, password := range passwords {
		fmt.Fprintf(&users, " user_%s=%q", user, password)
	}
	oneLine := strings.NewReplacer("\n", " ").Replace
	return map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL,BARE:SASL_PLAINTEXT",
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                    "User:ANONYMOUS",

		"ssl.keystore.type":                    "PEM",
		"ssl.keystore.key":                     oneLine(identity),
		"ssl.keystore.certificate.chain":       oneLine(identity),
		"ssl.truststore.type":                  "PEM",
		"ssl.truststore.certificates":          oneLine(authority),
		"ssl.principal.mapping.rules":          "RULE:^CN=(.*)$/$1/,DEFAULT",
		"listener.name.mutual.ssl.client.auth": "required",

		"listener.name.sasl.sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"listener.name.sasl.plain.sasl.jaas.config":         security + "plain.PlainLoginModule required" + users.String() + ";",
		"listener.name.sasl.scram-sha-256.sasl.jaas.config": security + "scram.ScramLoginModule required;",
		"listener.name.sasl.scram-sha-512.sasl.jaas.config": security + "scram.ScramLoginModule required;",
		"listener.name.sasl.oauthbearer.sasl.jaas.config":   security + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
		"listener.name.bare.sasl.enabled.mechanisms":        "SCRAM-SHA-256",
		"listener.name.bare.scram-sha-256.sasl.jaas.config": security + "scram.ScramLoginModule required;",
	}
}

func (k *SecureKafka) addScramUsers(ctx context.Context, passwords map[string]string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers()...))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	mechanisms := []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512}
	for _, mechanism := range mechanisms {
		var users []kadm.UpsertSCRAM
		for user, password := range passwords {
			users = append(users, kadm.UpsertSCRAM{User: user, Mechanism: mechanism, Iterations: 4096, Password: password})
		}
		altered, err := admin.AlterUserSCRAMs(ctx, nil, users)
		if err := errors.Join(err, altered.Error()); err != nil {
			return err
		}
	}
	// The controller answers before the broker has heard.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return k.broker.Await(ctx, func(ctx context.Context) error {
		known, err := admin.DescribeUserSCRAMs(ctx)
		for user := range passwords {
			if len(known[user].CredInfos) < len(mechanisms) {
				return errors.Join(err, errors.New("the broker does not know user "+user))
			}
		}
		return nil
	})
}

package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/sandbox"
)

// Every password, right or wrong, holds secretWord, and every token starts with tokenHeader.
const secretWord, kafkaPassword = "hunter2", "hunter2 p@ss,=#"

var tokenHeader = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))

// secureKafka is a broker on which each program is a user of its own name.
type secureKafka struct {
	*sandbox.SecureKafka
	admin    *kadm.Client
	stranger *sandbox.Authority // which the broker does not trust
}

// TestSecureKafka shares one broker among the tests that need it. What they test does not depend on PostgreSQL's version.
func TestSecureKafka(t *testing.T) {
	t.Parallel()
	broker, err := sandbox.StartSecureKafka(t.Context(), map[string]string{"capture": kafkaPassword, "apply": kafkaPassword, "millrace": kafkaPassword})
	must(t, err)
	t.Cleanup(broker.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Brokers()...))
	must(t, err)
	t.Cleanup(client.Close)
	k := secureKafka{SecureKafka: broker, admin: kadm.NewClient(client)}
	k.stranger, err = sandbox.NewAuthority()
	must(t, err)
	for name, test := range map[string]func(*testing.T, secureKafka){
		"logins": testLogins, "listed ACLs": testListedACLs, "listed ACLs of a feed": testListedACLsOfAFeed,
		"topics as found": testTopicsAsFound, "MirrorMaker": testMirrorMaker,
	} {
		t.Run(name, func(t *testing.T) { test(t, k) })
	}
}

// discreet has the test fail if any of a pipeline's programs prints a secret of Kafka's.
func discreet(p *pipeline) *pipeline {
	p.t.Cleanup(func() {
		for _, program := range p.started {
			for _, secret := range []string{secretWord, tokenHeader, "PRIVATE KEY"} {
				if strings.Contains(program.Output(), secret) {
					p.t.Errorf("the output of %s holds %q", program.command, secret)
				}
			}
		}
	})
	return p
}

// file replaces a file beside the configuration at one stroke, and returns its name.
func (p *pipeline) file(name string, content []byte) string {
	p.t.Helper()
	path := filepath.Join(p.dir, name)
	must(p.t, os.WriteFile(path+".new", content, 0o600))
	must(p.t, os.Rename(path+".new", path))
	return name
}

func (k secureKafka) trust(p *pipeline) settings {
	return settings{"ca_file": p.file("ca.pem", k.Authority.PEM)}
}

func (k secureKafka) login(p *pipeline, sasl settings) settings {
	return settings{"brokers": k.SASL, "tls": k.trust(p), "sasl": sasl}
}

func (k secureKafka) withPassword(p *pipeline, mechanism, user, password string) settings {
	secret := "${file:" + p.file(uniqueName("password"), []byte(password+"\n")) + "}"
	return k.login(p, settings{"mechanism": mechanism, "username": user, "password": secret})
}

// withToken uses the same file each time for a user, and so rotates it. So does withCertificate.
func (k secureKafka) withToken(p *pipeline, user string, life time.Duration) settings {
	return k.login(p, settings{"mechanism": "oauthbearer", "token_file": p.file(user+".jwt", []byte(token(user, life)+"\n"))})
}

func (k secureKafka) withCertificate(p *pipeline, user string, by *sandbox.Authority) settings {
	identity, err := by.Issue(user)
	must(p.t, err)
	tls := k.trust(p)
	tls["cert_file"], tls["key_file"] = p.file(user+".pem", identity), user+".pem"
	return settings{"brokers": k.MutualTLS, "tls": tls}
}

func token(user string, life time.Duration) string {
	claims := fmt.Appendf(nil, `{"sub":%q,"exp":%d}`, user, time.Now().Add(life).Unix())
	return tokenHeader + "." + base64.RawURLEncoding.EncodeToString(claims) + "."
}

var listedACL = regexp.MustCompile(`note: (\w+): (.+) on (topic|group|transactional-id) (.+)`)

// grantListed creates exactly the ACLs that check has printed under a heading.
func (k secureKafka) grantListed(t *testing.T, output, heading string) {
	t.Helper()
	requireMentions(t, output, heading+"\n")
	section := regexp.MustCompile(regexp.QuoteMeta(heading) + `\n(  .*\n)+`).FindString(output)
	for _, listed := range listedACL.FindAllStringSubmatch(section, -1) {
		for operation := range strings.SplitSeq(listed[2], ", ") {
			for name := range strings.SplitSeq(listed[4], ", ") {
				k.grant(t, listed[1], operation, listed[3], name)
			}
		}
	}
}

func (k secureKafka) grant(t *testing.T, user, operation, kind, name string) {
	t.Helper()
	var parsed kadm.ACLOperation
	must(t, parsed.UnmarshalText([]byte(operation)))
	acl := kadm.NewACLs().Allow("User:" + user).AllowHosts("*").Operations(parsed).ResourcePatternType(kadm.ACLPatternLiteral)
	name, prefixed := strings.CutSuffix(name, "*")
	if prefixed {
		acl.ResourcePatternType(kadm.ACLPatternPrefixed)
	}
	map[string]func(...string) *kadm.ACLBuilder{"topic": acl.Topics, "group": acl.Groups, "transactional-id": acl.TransactionalIDs}[kind](name)
	created, err := k.admin.CreateACLs(t.Context(), acl)
	must(t, err)
	must(t, created[0].Err)
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if found, err := k.admin.DescribeACLs(t.Context(), acl); err == nil && len(found[0].Described) > 0 {
			return
		}
	}
	t.Fatal("the broker has not taken up an ACL")
}

func testListedACLs(t *testing.T, k secureKafka) {
	p := discreet(shopPipeline(t, servers[len(servers)-1]))
	operator := k.withPassword(p, "PLAIN", "millrace", kafkaPassword)
	p.kafka, p.brokers, p.routes[0]["lanes"] = operator, k.Brokers(), 2
	refused := p.launch("millrace check").requireExit(1)
	requireMentions(t, refused, "TOPIC_AUTHORIZATION_FAILED")
	k.grantListed(t, refused, "ACLs for the topics of prod")
	p.run("millrace check")

	p.kafka = k.withPassword(p, "SCRAM-SHA-512", "capture", kafkaPassword)
	p.start("capture")
	p.requireStop("capture", "run `millrace prepare`")
	p.kafka = operator
	p.run("millrace prepare")
	p.routes[0]["lanes"] = 3
	p.run("millrace prepare")

	p.kafka = k.withPassword(p, "SCRAM-SHA-512", "capture", kafkaPassword)
	p.start("capture")
	p.kafka = k.withToken(p, "snapshot", -time.Hour)
	p.start("snapshot")
	p.kafka = k.withCertificate(p, "apply", k.stranger)
	p.start("apply")
	p.running["snapshot"].awaitOutput("refused the OAuth token")
	p.running["apply"].awaitOutput("client certificate")
	k.withToken(p, "snapshot", time.Hour)
	k.withCertificate(p, "apply", k.Authority)

	p.kafka = operator
	p.requireStreaming()
	p.run("millrace instantiate public.items")
	p.requireStreaming()
	p.start("millrace tail --from-start")
	p.running["millrace tail --from-start"].awaitOutput("sales")
	eventually(t, "the group has an offset", func() bool {
		committed, err := k.admin.FetchOffsets(t.Context(), p.name+".prod.replica")
		return err == nil && len(committed[p.topic("trail")]) > 0
	})
	p.tearDownUnrefused()
}

// tearDownUnrefused also catches the refusals that a program only warns of.
func (p *pipeline) tearDownUnrefused() {
	p.t.Helper()
	for _, program := range p.running {
		if strings.Contains(program.Output(), "AUTHORIZATION_FAILED") || strings.Contains(program.Output(), "ACLs") {
			p.t.Errorf("%s lacks an ACL", program.command)
		}
	}
	p.stopAll()
	p.run("millrace teardown --yes")
	eventually(p.t, "the topics are gone", func() bool { return len(p.topics()) == 0 })
}

func testListedACLsOfAFeed(t *testing.T, k secureKafka) {
	// Under the pipeline's own name, the ACL for the tables' topics would cover all the others.
	p := discreet(newFeedPipeline(t, servers[len(servers)-1].newShop(t), settings{"topic_prefix": uniqueName("tables")}))
	p.brokers = k.Brokers()
	as := func(user string) { p.kafka = k.withCertificate(p, user, k.Authority) }
	as("millrace")
	operator := p.kafka
	k.grantListed(t, p.launch("millrace check").requireExit(1), "ACLs for the topics of prod")
	p.run("millrace prepare")
	for _, program := range p.commands {
		as(program)
		p.start(program)
	}
	p.kafka = operator
	p.wait()
	p.source.sql("ALTER TABLE items DROP CONSTRAINT items_pkey")
	p.source.sell()
	p.requireCompared()
	p.run("millrace check")
	p.tearDownUnrefused()
}

func testTopicsAsFound(t *testing.T, k secureKafka) {
	p := discreet(shopPipeline(t, servers[len(servers)-1]))
	p.brokers, p.kafka = k.Brokers(), settings{"topics": settings{"loads_retention": "3d"}}
	_, err := k.admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact,delete"), "retention.ms": new("3600000")}, p.topic("trail"))
	must(t, err)
	eventually(t, "the topic exists", func() bool { return len(p.topics()) == 1 })
	requireMentions(t, p.launch("millrace check").requireExit(1), "problem: topic "+p.topic("trail")+" is compacted", "for only 1h0m0s")
	for _, program := range p.commands {
		p.start(program)
		p.requireStop(program, "is compacted", "cleanup.policy=delete")
	}

	altered, err := k.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("delete")}}, p.topic("trail"))
	must(t, errors.Join(err, altered[0].Err))
	eventually(t, "the change shows", func() bool { return k.setting(p, "trail", "cleanup.policy") == "delete" })
	p.run("millrace prepare")
	if trail, loads := k.setting(p, "trail", "retention.ms"), k.setting(p, "loads", "retention.ms"); trail != "3600000" || loads != "259200000" {
		t.Errorf("the trail keeps %s ms and the loads %s, want the hour that was found and the 3 days asked for", trail, loads)
	}
	if output := p.run("millrace check"); strings.Count(output, "warning: topic") != 1 {
		t.Errorf("want only the warning of the trail's retention:\n%s", output)
	}
}

func (k secureKafka) setting(p *pipeline, kind, key string) string {
	described, err := k.admin.DescribeTopicConfigs(p.t.Context(), p.topic(kind))
	must(p.t, err)
	for _, setting := range described[0].Configs {
		if setting.Key == key {
			return setting.MaybeValue()
		}
	}
	return ""
}

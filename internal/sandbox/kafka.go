package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// quickStartJVM trades peak speed for a short start and little background work.
var quickStartJVM = []string{"-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}

// KafkaOptions configures a broker.
type KafkaOptions struct {
	// Settings override the broker's properties.
	Settings map[string]string
	// JVMFlags replace the default ones, which favour a quick start over throughput.
	JVMFlags []string
}

// Kafka is a throwaway single-node Apache Kafka that creates no topic unasked.
// Start, Crash and Close must not overlap.
type Kafka struct {
	java     string
	jvmFlags []string
	jars     string
	dir      string
	port     int
	broker   *Process
}

// StartKafka formats a cluster and returns once it serves clients. ctx bounds only the start.
func StartKafka(ctx context.Context, options KafkaOptions) (*Kafka, error) {
	k := &Kafka{jvmFlags: options.JVMFlags}
	if k.jvmFlags == nil {
		k.jvmFlags = quickStartJVM
	}
	var err error
	if k.jars, err = FindInstalled("kafka"); err != nil {
		return nil, err
	}
	if k.java, err = FindJava(); err != nil {
		return nil, err
	}
	if k.port, err = FreePort(); err != nil {
		return nil, err
	}
	if k.dir, err = makeServerDir("kafka"); err != nil {
		return nil, err
	}
	if err = k.configure(options.Settings); err == nil {
		err = k.format(ctx)
	}
	if err == nil {
		err = k.Start(ctx)
	}
	if err != nil {
		k.Close()
		return nil, fmt.Errorf("start Kafka: %w", err)
	}
	return k, nil
}

func (k *Kafka) configure(overrides map[string]string) error {
	controllerPort, err := FreePort()
	if err != nil {
		return err
	}
	settings := map[string]string{
		"process.roles":             "broker,controller",
		"node.id":                   "1",
		"controller.quorum.voters":  "1@" + address(controllerPort),
		"controller.listener.names": "CONTROLLER",
		"listeners":                 "PLAINTEXT://" + address(k.port) + ",CONTROLLER://" + address(controllerPort),
		"log.dirs":                  filepath.Join(k.dir, "data"),
		"auto.create.topics.enable": "false",

		"offsets.topic.replication.factor":         "1",
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",
		"transaction.state.log.num.partitions":     "1",
		"group.initial.rebalance.delay.ms":         "0",

		// After a crash the broker waits for its old session to expire: 9 s by default.
		"broker.session.timeout.ms":    "3000",
		"broker.heartbeat.interval.ms": "250",
	}
	maps.Copy(settings, overrides)
	return os.WriteFile(k.propertiesFile(), JavaProperties(settings), 0o600)
}

func (k *Kafka) format(ctx context.Context) error {
	clusterID := rand.Text()[:21] + "A" // 16 bytes in base64
	return run(exec.CommandContext(ctx, k.java,
		k.javaArgs(quickStartJVM, "kafka.tools.StorageTool", "format", "-t", clusterID, "-c", k.propertiesFile())...))
}

// Start runs the broker again after Crash, on the same port and data.
func (k *Kafka) Start(ctx context.Context) error {
	if k.broker.running() {
		return errors.New("the Kafka broker is already running")
	}
	broker, err := StartProcess(filepath.Join(k.dir, "kafka.log"), k.java, k.javaArgs(k.jvmFlags, "kafka.Kafka", k.propertiesFile())...)
	if err != nil {
		return err
	}
	k.broker = broker
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return broker.Await(ctx, k.serving)
}

// serving succeeds once the controller lists the broker, which is when topics can be created.
func (k *Kafka) serving(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers()...), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	brokers, err := kadm.NewClient(client).ListBrokers(ctx)
	if err == nil && len(brokers) == 0 {
		return errors.New("the broker has not registered")
	}
	return err
}

// Brokers returns the bootstrap addresses.
func (k *Kafka) Brokers() []string { return []string{address(k.port)} }

// Crash kills the broker with SIGKILL.
func (k *Kafka) Crash() { k.broker.Kill() }

// Close stops the broker and deletes its files.
func (k *Kafka) Close() {
	if k.broker.running() {
		k.Crash()
	}
	_ = os.RemoveAll(k.dir)
}

// CPUTime returns the broker's processor time since it last started.
func (k *Kafka) CPUTime() time.Duration { return k.broker.CPUTime() }

func (k *Kafka) propertiesFile() string { return filepath.Join(k.dir, "server.properties") }

func (k *Kafka) javaArgs(jvmFlags []string, classAndArgs ...string) []string {
	return slices.Concat(jvmFlags, []string{"-cp", filepath.Join(k.jars, "*")}, classAndArgs)
}

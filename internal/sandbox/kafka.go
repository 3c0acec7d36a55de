package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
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
	// Listeners are added to a single node's plain one, each as NAME://host:port.
	Listeners []string
	// Front, if set, takes the address of a further listener of each node and returns the one
	// that the listener tells its clients, such as that of a proxy. The nodes do not use it.
	Front func(listener string) string
	// JVMFlags replace the default ones, which favour a quick start over throughput.
	JVMFlags []string
}

// Kafka is a throwaway node of Apache Kafka, both broker and controller, that creates no topic unasked.
// Start, Stop, Crash and Close must not overlap.
type Kafka struct {
	java           string
	jvmFlags       []string
	jars           string
	dir            string
	id             int32
	port           int
	controllerPort int
	broker         *Process
}

// StartKafka formats a cluster of one node and returns once it serves clients. ctx bounds only the start.
func StartKafka(ctx context.Context, options KafkaOptions) (*Kafka, error) {
	cluster, err := startCluster(ctx, 1, options)
	if err != nil {
		return nil, err
	}
	return cluster.Nodes[0], nil
}

func newKafka(id int32, jvmFlags []string) (k *Kafka, err error) {
	k = &Kafka{id: id, jvmFlags: jvmFlags}
	if k.jvmFlags == nil {
		k.jvmFlags = quickStartJVM
	}
	if k.jars, err = FindInstalled("kafka"); err != nil {
		return nil, err
	}
	if k.java, err = FindJava(); err != nil {
		return nil, err
	}
	if k.port, err = FreePort(); err != nil {
		return nil, err
	}
	if k.controllerPort, err = FreePort(); err != nil {
		return nil, err
	}
	k.dir, err = makeServerDir("kafka")
	return k, err
}

func (k *Kafka) configure(nodes []*Kafka, options KafkaOptions) error {
	var voters []string
	for _, node := range nodes {
		voters = append(voters, fmt.Sprintf("%d@%s", node.id, address(node.controllerPort)))
	}
	replicas, inSync := strconv.Itoa(len(nodes)), strconv.Itoa(len(nodes)/2+1)
	listeners := []string{"PLAINTEXT://" + address(k.port), "CONTROLLER://" + address(k.controllerPort)}
	settings := map[string]string{
		"process.roles":             "broker,controller",
		"node.id":                   strconv.Itoa(int(k.id)),
		"controller.quorum.voters":  strings.Join(voters, ","),
		"controller.listener.names": "CONTROLLER",
		"listeners":                 strings.Join(append(listeners, options.Listeners...), ","),
		"log.dirs":                  filepath.Join(k.dir, "data"),
		"auto.create.topics.enable": "false",

		"default.replication.factor":               replicas,
		"min.insync.replicas":                      inSync,
		"offsets.topic.replication.factor":         replicas,
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            inSync,
		"transaction.state.log.num.partitions":     "1",
		"group.initial.rebalance.delay.ms":         "0",
		"log.cleaner.dedupe.buffer.size":           "4194304",

		// After a crash the broker waits for its old session to expire: 9 s by default.
		"broker.session.timeout.ms":    "3000",
		"broker.heartbeat.interval.ms": "250",
	}
	if options.Front != nil {
		port, err := FreePort()
		if err != nil {
			return err
		}
		settings["advertised.listeners"] = settings["listeners"] + ",FRONT://" + options.Front(address(port))
		settings["listeners"] += ",FRONT://" + address(port)
		settings["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,FRONT:PLAINTEXT"
	}
	maps.Copy(settings, options.Settings)
	return os.WriteFile(k.propertiesFile(), JavaProperties(settings), 0o600)
}

func (k *Kafka) format(ctx context.Context, clusterID string) error {
	return run(exec.CommandContext(ctx, k.java,
		k.javaArgs(quickStartJVM, "kafka.tools.StorageTool", "format", "-t", clusterID, "-c", k.propertiesFile())...))
}

// Start runs the broker again after Stop or Crash, on the same port and data.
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
	if err == nil && !slices.Contains(brokers.NodeIDs(), k.id) {
		return errors.New("the broker has not registered")
	}
	return err
}

// Brokers returns the bootstrap addresses.
func (k *Kafka) Brokers() []string { return []string{address(k.port)} }

// Crash kills the broker with SIGKILL.
func (k *Kafka) Crash() { k.broker.Kill() }

// Stop shuts the broker down in order, so that it hands its partitions over first.
func (k *Kafka) Stop() error {
	const endedBySIGTERM = 128 + 15 // how a JVM exits after its shutdown hooks
	var exit *exec.ExitError
	if err := k.broker.Terminate(); !errors.As(err, &exit) || exit.ExitCode() != endedBySIGTERM {
		return err
	}
	return nil
}

// Freeze suspends the broker, with its connections open, until Thaw.
func (k *Kafka) Freeze() error { return k.broker.Freeze() }

// Thaw lets a frozen broker go on.
func (k *Kafka) Thaw() error { return k.broker.Thaw() }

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

//go:build unix

package broker

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const childVariable = "BROKER_TEST_CHILD"

// TestMain doubles as a process that runs two brokers until it is killed.
func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	defer must(Start("shop")).Close()
	defer must(Start("abandoned")).Close()
	fmt.Println("ready")
	must(io.ReadAll(os.Stdin))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// isolate avoids t.TempDir, whose paths can be too long for a socket.
func isolate(t *testing.T) {
	dir := must(os.MkdirTemp("", "b"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	t.Setenv(dirVariable, dir)
}

func start(t *testing.T, key string) *Broker {
	broker := must(Start(key))
	t.Cleanup(broker.Close)
	return broker
}

func connect(t *testing.T, options []kgo.Opt, more ...kgo.Opt) (*kgo.Client, *kadm.Client) {
	client := must(kgo.NewClient(append(options, more...)...))
	t.Cleanup(client.Close)
	return client, kadm.NewClient(client)
}

func diskUse() (bytes int64) {
	for _, path := range must(filepath.Glob(filepath.Join(root(), "*/data/*/*/*"))) {
		bytes += must(os.Stat(path)).Size()
	}
	return bytes
}

func TestRecordsPassAndDeletingThemFreesTheDisk(t *testing.T) {
	isolate(t)
	const records, size = 60, 800_000
	ctx, broker := t.Context(), start(t, "shop")
	producer, admin := connect(t, broker.Options(), kgo.ProducerBatchCompression(kgo.NoCompression()))
	created := must(admin.CreateTopic(ctx, 1, -1, nil, "trail"))
	if id := must(admin.ListTopics(ctx))["trail"].ID; id != created.ID || id == (kadm.TopicID{}) {
		t.Errorf("created as %v, listed as %v", created.ID, id)
	}
	value := make([]byte, size)
	must(rand.Read(value))
	for range records {
		must(producer.ProduceSync(ctx, &kgo.Record{Topic: "trail", Value: value}).First())
	}

	consumer, _ := connect(t, must(Find("shop")), kgo.ConsumeTopics("trail"))
	for read := 0; read < records; {
		fetches := consumer.PollFetches(ctx)
		for _, record := range must(fetches.Records(), fetches.Err()) {
			if record.Offset != int64(read) || string(record.Value) != string(value) {
				t.Fatalf("record %d differs", read)
			}
			read++
		}
	}

	before := diskUse()
	var upTo kadm.Offsets
	upTo.AddOffset("trail", 0, records-1, -1)
	must(admin.DeleteRecords(ctx, upTo))
	if freed := before - diskUse(); freed < segmentBytes {
		t.Errorf("freed %d of %d bytes", freed, before)
	}
	first, end := must(admin.ListStartOffsets(ctx, "trail")), must(admin.ListEndOffsets(ctx, "trail"))
	if first["trail"][0].Offset != records-1 || end["trail"][0].Offset != records {
		t.Errorf("offsets %v to %v", first, end)
	}

	broker.Close()
	if left := must(os.ReadDir(root())); len(left) > 0 {
		t.Errorf("Close left %v", left)
	}
}

func TestAKilledBrokerLeavesNothingToItsSuccessor(t *testing.T) {
	isolate(t)
	if _, err := Find("shop"); !errors.Is(err, ErrNotRunning) {
		t.Errorf("Find before any start: %v", err)
	}
	child := exec.CommandContext(t.Context(), must(os.Executable()))
	child.Env = append(os.Environ(), childVariable+"=1")
	defer must(child.StdinPipe()).Close()
	output := bufio.NewReader(must(child.StdoutPipe()))
	must(0, child.Start())
	must(output.ReadString('\n'))

	if _, err := Start("shop"); !errors.Is(err, errRunning) {
		t.Errorf("a second start: %v", err)
	}
	start(t, "neighbour")
	client, admin := connect(t, must(Find("shop")))
	must(admin.CreateTopic(t.Context(), 1, -1, nil, "trail"))
	client.Close()

	must(0, child.Process.Kill())
	_ = child.Wait() // It reports the kill.
	if _, err := Find("shop"); !errors.Is(err, ErrNotRunning) {
		t.Errorf("Find after the kill: %v", err)
	}
	_, admin = connect(t, start(t, "shop").Options())
	if topics := must(admin.ListTopics(t.Context())); len(topics) > 0 {
		t.Errorf("inherited %v", topics.Names())
	}
	if _, err := os.Stat(dirPath("abandoned")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("another key's leftovers: %v", err)
	}
	must(Find("neighbour"))
}

func TestAnOpenDirectoryIsRefused(t *testing.T) {
	isolate(t)
	must(0, os.Mkdir(root(), 0o700))
	must(0, os.Chmod(root(), 0o755))
	_, startErr := Start("shop")
	_, findErr := Find("shop")
	for _, err := range []error{startErr, findErr} {
		if err == nil || !strings.Contains(err.Error(), "mode 0700") {
			t.Errorf("got %v", err)
		}
	}
}

func TestATooLongPathNamesTheCure(t *testing.T) {
	t.Setenv(dirVariable, filepath.Join(t.TempDir(), strings.Repeat("x", 100)))
	if _, err := Start("shop"); err == nil || !strings.Contains(err.Error(), "short path") {
		t.Errorf("got %v", err)
	}
}

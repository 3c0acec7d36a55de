import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;
import org.apache.avro.SchemaNormalization;
import org.apache.avro.SchemaParser;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Reads every record of some topics with Apache Avro's own library, and prints as JSON how many of
 * each kind it met. Its arguments are the brokers, the registry, the directory of the published
 * schemas, and the topics.
 */
public final class ReadTopics {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final String registry;
  private final Map<Long, Schema> published = new HashMap<>();
  private final Map<Integer, Schema> registered = new HashMap<>();
  private final Map<List<Object>, ByteArrayOutputStream> fragments = new HashMap<>();
  private final Map<String, Integer> counts = new TreeMap<>();

  private ReadTopics(String registry, File schemas) throws IOException {
    this.registry = registry;
    var parser = new SchemaParser();
    for (var file : schemas.listFiles((dir, name) -> name.endsWith(".avsc"))) {
      parser.parse(file);
    }
    for (var schema : parser.getParsedNamedSchemas()) {
      published.put(SchemaNormalization.parsingFingerprint64(schema), schema);
    }
  }

  public static void main(String[] args) throws IOException {
    var reader = new ReadTopics(args[1], new File(args[2]));
    reader.consume(args[0], List.of(args).subList(3, args.length));
    System.out.println(JSON.writeValueAsString(reader.counts));
  }

  private void consume(String brokers, List<String> topics) throws IOException {
    Map<String, Object> settings =
        Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed");
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
      var known = consumer.listTopics();
      var partitions = new ArrayList<TopicPartition>();
      for (var topic : topics) {
        known.get(topic).forEach(p -> partitions.add(new TopicPartition(topic, p.partition())));
      }
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      var ends = consumer.endOffsets(partitions);
      while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          read(record.topic() + "-key", record.key());
          read(record.topic() + "-value", record.value());
        }
      }
    }
  }

  private void read(String subject, byte[] data) throws IOException {
    if (data != null && data[0] == 0) {
      readFeed(subject, data);
    } else if (data != null) {
      readPublished(ByteBuffer.wrap(data));
    }
  }

  private void readFeed(String subject, byte[] data) throws IOException {
    int id = ByteBuffer.wrap(data).getInt(1);
    if (!registered.containsKey(id)) {
      registered.put(id, fetch(subject, id));
    }
    var record = decode(registered.get(id), ByteBuffer.wrap(data).position(5));
    if (record.getSchema().getName().equals("Envelope")) {
      count("op " + record.get("op"));
    }
  }

  /** Looks a schema up as Kafka Connect does, and checks it against the subject's newest. */
  private Schema fetch(String subject, int id) throws IOException {
    var schema = schemaIn(call("/schemas/ids/" + id, null));
    if (call("/subjects/" + subject, Map.of("schema", schema.toString())).get("id").asInt() != id) {
      throw new IOException(subject + " has another id for schema " + id);
    }
    var newest = schemaIn(call("/subjects/" + subject + "/versions/latest", null));
    var verdict = SchemaCompatibility.checkReaderWriterCompatibility(newest, schema).getType();
    if (!newest.equals(schema)) {
      count(verdict + " " + subject.substring(subject.indexOf('.') + 1));
    }
    return schema;
  }

  private static Schema schemaIn(JsonNode reply) {
    return new Schema.Parser().parse(reply.get("schema").asText());
  }

  private JsonNode call(String path, Object body) throws IOException {
    var connection = URI.create(registry + path).toURL().openConnection();
    if (body != null) {
      connection.setDoOutput(true);
      JSON.writeValue(connection.getOutputStream(), body);
    }
    return JSON.readTree(connection.getInputStream());
  }

  /** Reads a record in the single-object encoding, and those that it carries. */
  private void readPublished(ByteBuffer data) throws IOException {
    var header = data.slice().order(ByteOrder.LITTLE_ENDIAN);
    var schema = header.getShort() == 0x01C3 ? published.get(header.getLong()) : null;
    if (schema == null) {
      throw new IOException("a record has none of the published schemas");
    }
    var record = decode(schema, header);
    if (schema.getName().equals("Fragment")) {
      var whole =
          fragments.computeIfAbsent(
              List.of(record.get("writer"), record.get("number")),
              key -> new ByteArrayOutputStream());
      whole.write(((ByteBuffer) record.get("data")).array());
      if ((int) record.get("index") + 1 == (int) record.get("count")) {
        readPublished(ByteBuffer.wrap(whole.toByteArray()));
      }
    } else if (schema.getName().equals("Batch")) {
      readBatch(record);
    }
  }

  private void readBatch(GenericRecord batch) throws IOException {
    for (var layout : (List<?>) batch.get("layouts")) {
      readPublished((ByteBuffer) layout);
    }
    for (var transaction : (List<?>) batch.get("transactions")) {
      for (var item : (List<?>) ((GenericRecord) transaction).get("changes")) {
        var change = (GenericRecord) item;
        count(change.get("op").toString());
        if ((int) change.get("layout") < 0) {
          for (var notice : (List<?>) change.get("new")) {
            readPublished((ByteBuffer) notice);
          }
        }
      }
    }
  }

  private GenericRecord decode(Schema schema, ByteBuffer body) throws IOException {
    var decoder =
        DecoderFactory.get()
            .binaryDecoder(
                body.array(), body.arrayOffset() + body.position(), body.remaining(), null);
    var record = new GenericDatumReader<GenericRecord>(schema).read(null, decoder);
    if (!decoder.isEnd()) {
      throw new IOException("bytes follow a record of " + schema.getFullName());
    }
    count(schema.getName());
    return record;
  }

  private void count(String kind) {
    counts.merge(kind, 1, Integer::sum);
  }
}

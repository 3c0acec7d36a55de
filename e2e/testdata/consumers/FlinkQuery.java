import java.util.ArrayList;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.RowKind;

/** Creates a table, and prints what is left once a query's changes of one column have ended. */
public final class FlinkQuery {
  private FlinkQuery() {}

  public static void main(String[] args) throws Exception {
    var flink = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
    flink.getConfig().set("parallelism.default", "1").set("table.local-time-zone", "UTC");
    // Flink's own servers listen on every interface by default.
    for (var server :
        new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
      flink.getConfig().set(server, "127.0.0.1");
    }
    flink.executeSql(args[0]);
    var rows = new ArrayList<String>();
    try (var changes = flink.executeSql(args[1]).collect()) {
      while (changes.hasNext()) {
        var change = changes.next();
        String row = change.getFieldAs(0);
        if (change.getKind() == RowKind.INSERT || change.getKind() == RowKind.UPDATE_AFTER) {
          rows.add(row);
        } else if (!rows.remove(row)) {
          throw new IllegalStateException("a row was retracted that was never there: " + row);
        }
      }
    }
    rows.forEach(System.out::println);
  }
}

import java.sql.*;
import java.util.*;

/**
 * Runs statements as a BI tool does, and prints a line for each column's type and each row.
 * The arguments are a URL and statements. A statement is SQL and its parameters, joined by "|".
 */
public class Query {
    /** Beyond the driver's threshold for preparing on the server, and the server's for a generic plan. */
    static final int REPEATS = 12;

    static void bind(PreparedStatement statement, int position, String parameter) throws SQLException {
        String[] typed = parameter.split(":", 2);
        switch (typed[0]) {
            case "long" -> statement.setLong(position, Long.parseLong(typed[1]));
            case "boolean" -> statement.setBoolean(position, Boolean.parseBoolean(typed[1]));
            case "date" -> statement.setDate(position, java.sql.Date.valueOf(typed[1]));
            case "timestamp" -> statement.setTimestamp(position, Timestamp.valueOf(typed[1]));
            default -> statement.setString(position, typed[1]);
        }
    }

    static List<String> lines(PreparedStatement statement) throws SQLException {
        List<String> lines = new ArrayList<>();
        try (ResultSet rows = statement.executeQuery()) {
            ResultSetMetaData columns = rows.getMetaData();
            StringJoiner types = new StringJoiner("|");
            for (int i = 1; i <= columns.getColumnCount(); i++)
                types.add(JDBCType.valueOf(columns.getColumnType(i)).getName());
            lines.add(types.toString());
            while (rows.next()) {
                StringJoiner row = new StringJoiner("|");
                for (int i = 1; i <= columns.getColumnCount(); i++)
                    row.add(String.valueOf(rows.getObject(i)));
                lines.add(row.toString());
            }
        }
        return lines;
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            connection.setAutoCommit(false);
            connection.setReadOnly(true);
            for (String argument : Arrays.copyOfRange(arguments, 1, arguments.length)) {
                String[] parts = argument.split("\\|");
                try (PreparedStatement statement = connection.prepareStatement(parts[0])) {
                    statement.setFetchSize(1);
                    for (int i = 1; i < parts.length; i++)
                        bind(statement, i, parts[i]);
                    List<String> first = lines(statement);
                    for (int i = 1; i < REPEATS; i++)
                        if (!lines(statement).equals(first))
                            throw new SQLException("another answer when repeated: " + argument);
                    System.out.println(String.join("\n", first) + "\n");
                }
            }
        }
    }
}

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** Just enough JSON to talk to agentsbx, as the JDK has none. It trusts its input to be valid. */
final class Json {
    private final String text;
    private int at;

    private Json(String text) {
        this.text = text;
    }

    /** Takes maps, lists, strings, numbers and booleans. */
    static String write(Object value) {
        if (value instanceof Map<?, ?> map) {
            return map.entrySet().stream()
                    .map(member -> write(member.getKey()) + ":" + write(member.getValue()))
                    .collect(Collectors.joining(",", "{", "}"));
        }
        if (value instanceof List<?> list) {
            return list.stream().map(Json::write).collect(Collectors.joining(",", "[", "]"));
        }
        return value instanceof String string ? quote(string) : String.valueOf(value);
    }

    private static String quote(String string) {
        StringBuilder out = new StringBuilder("\"");
        for (char c : string.toCharArray()) {
            if (c < ' ' || c == '"' || c == '\\') {
                out.append(c < 16 ? "\\u000" : "\\u00").append(Integer.toHexString(c));
            } else {
                out.append(c);
            }
        }
        return out.append('"').toString();
    }

    /** Reads agentsbx's compact form, in which every number is whole. */
    static Map<?, ?> readObject(String text) {
        return (Map<?, ?>) new Json(text).value();
    }

    private Object value() {
        if (take("{")) {
            Map<Object, Object> map = new LinkedHashMap<>();
            for (; !take("}"); take(",")) {
                Object key = value();
                take(":");
                map.put(key, value());
            }
            return map;
        }
        if (take("[")) {
            List<Object> list = new ArrayList<>();
            for (; !take("]"); take(",")) {
                list.add(value());
            }
            return list;
        }
        return take("\"") ? restOfString() : literal();
    }

    private String restOfString() {
        StringBuilder out = new StringBuilder();
        while (!take("\"")) {
            if (take("\\u")) {
                out.append((char) Integer.parseInt(text, at, at += 4, 16));
            } else if (take("\\")) {
                out.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(text.charAt(at++))));
            } else {
                out.append(text.charAt(at++));
            }
        }
        return out.toString();
    }

    private Object literal() {
        int start = at;
        while (",]}".indexOf(text.charAt(at)) < 0) {
            at++;
        }
        String word = text.substring(start, at);
        return switch (word) {
            case "null" -> null;
            case "true", "false" -> Boolean.valueOf(word);
            default -> Long.valueOf(word);
        };
    }

    private boolean take(String expected) {
        boolean found = text.startsWith(expected, at);
        at += found ? expected.length() : 0;
        return found;
    }
}

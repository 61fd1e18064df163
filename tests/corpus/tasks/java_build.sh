#!/bin/sh
set -eu
cat >Main.java <<'END'
import java.net.*;
import java.nio.channels.*;
import java.nio.file.*;
import java.util.stream.IntStream;

public class Main {
    public static void main(String[] args) throws Exception {
        System.out.println(IntStream.range(0, 1000).parallel().sum());
        Path file = Files.writeString(Files.createTempFile("a", "b"), "text");
        System.out.println(Files.readString(Files.copy(file, Path.of("copy"))));
        try (var server = ServerSocketChannel.open().bind(new InetSocketAddress("localhost", 0));
             var client = SocketChannel.open(server.getLocalAddress());
             var selector = Selector.open()) {
            System.out.println(FileChannel.open(file).transferTo(0, 4, client));
            server.configureBlocking(false).register(selector, SelectionKey.OP_ACCEPT);
            System.out.println(selector.select());
        }
        System.out.println(InetAddress.getLocalHost().isLoopbackAddress());
        System.out.println(Files.isWritable(Path.of(System.getProperty("user.home"))));
        System.out.println(new ProcessBuilder("true").start().waitFor());
        System.gc();
    }
}
END
javac Main.java
jar --create --file app.jar --main-class Main Main.class
java -jar app.jar

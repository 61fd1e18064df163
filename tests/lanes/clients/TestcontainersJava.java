import java.net.URI;
import org.testcontainers.containers.GenericContainer;
import org.testcontainers.containers.wait.strategy.Wait;
import org.testcontainers.containers.wait.strategy.WaitAllStrategy;
import org.testcontainers.images.builder.Transferable;

/** Waits for a web server behind a published port: for the port, as by default, and for HTTP. */
class TestcontainersJava {
    public static void main(String[] args) throws Exception {
        try (var container = new GenericContainer<>("python:test")) {
            container.withCreateContainerCmdModifier(cmd -> cmd.getHostConfig().withRuntime(args[0]))
                    .withCopyToContainer(Transferable.of("6"), "/input")
                    .withCommand("python3", "-m", "http.server", "8000")
                    .withExposedPorts(8000)
                    .waitingFor(new WaitAllStrategy().withStrategy(Wait.forListeningPort()).withStrategy(Wait.forHttp("/")))
                    .start();

            var result = container.execInContainer("sh", "-c", "printf $(($(cat input) * 7)) >answer; exit 3");
            assert result.getExitCode() == 3 : result;
            var page = URI.create("http://" + container.getHost() + ":" + container.getMappedPort(8000) + "/answer");
            assert new String(page.toURL().openStream().readAllBytes()).equals("42");
            System.out.println(container.execInContainer("id", "-u").getStdout());
        }
    }
}

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.ProcessBuilder.Redirect;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;

/** Runs Python code in a container by piping it to {@code docker run}. */
public record Sandbox(String runtime, String image, Duration timeout) {
    private static final int OUTPUT_LIMIT = 4096;

    /** The start of a stream, and how many bytes of it were dropped. */
    public record Output(String text, long dropped) {
        static Output read(InputStream stream) throws IOException {
            String text = new String(stream.readNBytes(OUTPUT_LIMIT), StandardCharsets.UTF_8);
            return new Output(text, stream.transferTo(OutputStream.nullOutputStream()));
        }

        @Override
        public String toString() {
            return dropped == 0 ? text : text + "\n[" + dropped + " more bytes cut]\n";
        }
    }

    public record Result(int exitCode, boolean timedOut, Output stdout, Output stderr) {}

    public static Sandbox fromEnvironment(Map<String, String> env) {
        return new Sandbox(
                env.getOrDefault("SANDBOX_RUNTIME", "agentsbx"),
                env.getOrDefault("SANDBOX_IMAGE", "python:3-slim"),
                Duration.ofSeconds(Long.parseLong(env.getOrDefault("SANDBOX_TIMEOUT", "5"))));
    }

    public Result run(String code) throws IOException, InterruptedException, ExecutionException {
        String name = "sandbox-" + UUID.randomUUID();
        Process docker = new ProcessBuilder(command(name)).start();
        // Each pipe has a thread, so that a full one cannot outlast the timeout.
        Future<Output> stdout = inBackground(() -> Output.read(docker.getInputStream()));
        Future<Output> stderr = inBackground(() -> Output.read(docker.getErrorStream()));
        inBackground(() -> {
            try (OutputStream stdin = docker.getOutputStream()) {
                stdin.write(code.getBytes(StandardCharsets.UTF_8));
            }
            return null;
        });

        boolean timedOut = !docker.waitFor(timeout.toMillis(), TimeUnit.MILLISECONDS);
        // A kill misses a container that is still being created.
        while (docker.isAlive()) {
            kill(name);
            docker.waitFor(1, TimeUnit.SECONDS);
        }
        return new Result(docker.exitValue(), timedOut, stdout.get(), stderr.get());
    }

    private List<String> command(String name) {
        return List.of(
                "docker", "run", "--rm", "-i", "--name", name, "--runtime", runtime,
                "--network", "none", "--read-only", "--tmpfs", "/tmp:rw,size=64m",
                "--memory", "256m", "--memory-swap", "256m", "--cpus", "0.5", "--pids-limit", "64",
                "--cap-drop", "ALL", "--security-opt", "no-new-privileges",
                "--user", "65534:65534", "--env", "HOME=/tmp",
                image, "python", "-");
    }

    private static void kill(String name) throws IOException, InterruptedException {
        new ProcessBuilder("docker", "kill", name)
                .redirectErrorStream(true)
                .redirectOutput(Redirect.DISCARD)
                .start()
                .waitFor();
    }

    private static <T> Future<T> inBackground(Callable<T> work) {
        FutureTask<T> task = new FutureTask<>(work);
        new Thread(task).start();
        return task;
    }

    public static void main(String[] files) throws Exception {
        if (files.length == 0) {
            System.err.println("usage: java Sandbox.java FILE.py...");
            System.exit(2);
        }
        Sandbox sandbox = fromEnvironment(System.getenv());
        for (String file : files) {
            Result result = sandbox.run(Files.readString(Path.of(file)));
            String outcome = result.timedOut() ? "timed out" : "exit " + result.exitCode();
            System.out.println("== " + Path.of(file).getFileName() + ": " + outcome);
            System.out.print(result.stdout());
            System.err.print(result.stderr());
        }
    }
}

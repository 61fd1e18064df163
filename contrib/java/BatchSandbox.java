import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.Writer;
import java.lang.ProcessBuilder.Redirect;
import java.util.ArrayList;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/** A client for {@code agentsbx sandbox --batch}. It is safe to share between threads. */
public final class BatchSandbox implements AutoCloseable {
    /** {@code outputs} are patterns for the files to return. Limits look like timeout=5s. */
    public record Job(String language, String code, Map<String, byte[]> files, List<String> outputs,
            Map<String, String> limits) {
        public Job(String language, String code) {
            this(language, code, Map.of(), List.of(), Map.of());
        }
    }

    /** {@code reason} is "error" if the job could not be run, and stderr then says why. */
    public record Result(String id, int exitCode, String reason, String stdout, String stderr,
            boolean truncated, Map<String, byte[]> outputs) {}

    private final Process worker;
    private final Writer jobs;
    private final Thread reader = new Thread(this::readAnswers);
    private final Map<Long, CompletableFuture<Result>> waiting = new ConcurrentHashMap<>();
    private long linesSent;
    private boolean ended;

    /** {@code program} is agentsbx with any global options; the rest are those of sandbox. */
    public BatchSandbox(List<String> program, String... options) throws IOException {
        List<String> command = new ArrayList<>(program);
        command.addAll(List.of("sandbox", "--batch"));
        command.addAll(List.of(options));
        worker = new ProcessBuilder(command).redirectError(Redirect.INHERIT).start();
        jobs = worker.outputWriter(UTF_8);
        reader.setDaemon(true);
        reader.start();
    }

    /** Blocks only while the worker is too busy to take more. */
    public synchronized CompletableFuture<Result> submit(Job job) throws IOException {
        if (ended) {
            throw new IOException("the agentsbx worker has ended");
        }
        Map<String, Object> files = new LinkedHashMap<>();
        job.files().forEach((path, data) ->
                files.put(path, Map.of("base64", Base64.getEncoder().encodeToString(data))));
        String line = Json.write(Map.of("language", job.language(), "code", job.code(),
                "files", files, "outputs", job.outputs(), "limits", job.limits()));
        CompletableFuture<Result> future = new CompletableFuture<>();
        waiting.put(++linesSent, future);
        jobs.write(line + "\n");
        jobs.flush();
        // The caller's callbacks may submit more, so they must not run on the reader's thread.
        return future.thenApplyAsync(result -> result);
    }

    /** Waits for the jobs that were submitted. */
    @Override
    public void close() throws IOException {
        synchronized (this) {
            jobs.close();
        }
        worker.onExit().join();
    }

    private void readAnswers() {
        Exception cause = null;
        try (BufferedReader answers = worker.inputReader(UTF_8)) {
            for (String line; (line = answers.readLine()) != null;) {
                Map<?, ?> answer = Json.readObject(line);
                Result result = resultOf(answer);
                waiting.remove(answer.get("line")).complete(result);
            }
        } catch (IOException | RuntimeException failure) {
            cause = failure;
        }
        IOException failure = new IOException("the agentsbx worker has ended", cause);
        synchronized (this) {
            ended = true;
        }
        waiting.values().forEach(future -> future.completeExceptionally(failure));
    }

    private static Result resultOf(Map<?, ?> answer) {
        Map<String, byte[]> outputs = new LinkedHashMap<>();
        for (Object entry : (List<?>) answer.get("files")) {
            Map<?, ?> file = (Map<?, ?>) entry;
            if (file.get("text") instanceof String text) {
                outputs.put((String) file.get("path"), text.getBytes(UTF_8));
            } else if (file.get("base64") instanceof String encoded) {
                outputs.put((String) file.get("path"), Base64.getDecoder().decode(encoded));
            }
        }
        return new Result((String) answer.get("id"), ((Long) answer.get("exit_code")).intValue(),
                (String) answer.get("reason"), (String) answer.get("stdout"),
                (String) answer.get("stderr"), (Boolean) answer.get("truncated"), outputs);
    }
}

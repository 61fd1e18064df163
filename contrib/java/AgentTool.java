import java.io.IOException;
import java.util.List;
import java.util.Map;

/** A sandbox as an agent's tool: register {@link #runPython} with your agent framework. */
public record AgentTool(BatchSandbox sandbox) {
    /** Runs Python in a fresh sandbox with no network. Print what you want to see. */
    public String runPython(String code) throws IOException {
        BatchSandbox.Result result = sandbox.submit(new BatchSandbox.Job("python", code)).join();
        // When a limit ends the code, the last line of stderr tells the model which.
        return Json.write(Map.of(
                "exit_code", result.exitCode(), "stdout", result.stdout(), "stderr", result.stderr()));
    }

    /** Each argument stands for the code of one call by a model. */
    public static void main(String[] calls) throws IOException {
        try (var sandbox = new BatchSandbox(List.of("agentsbx"), "--timeout", "30s", "--keep", "16K")) {
            AgentTool tool = new AgentTool(sandbox);
            for (String code : calls) {
                System.out.println(tool.runPython(code));
            }
        }
    }
}

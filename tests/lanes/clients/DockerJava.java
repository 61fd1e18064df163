import com.github.dockerjava.api.DockerClient;
import com.github.dockerjava.api.async.ResultCallback;
import com.github.dockerjava.api.model.Frame;
import com.github.dockerjava.api.model.HostConfig;
import com.github.dockerjava.core.DefaultDockerClientConfig;
import com.github.dockerjava.core.DockerClientImpl;
import com.github.dockerjava.zerodep.ZerodepDockerHttpClient;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.commons.compress.archivers.tar.TarArchiveInputStream;

/** Copies a program in, runs it with exec, and copies its result out. */
class DockerJava {
    record Result(long status, String output) {}

    static Result exec(DockerClient docker, String id, String command) throws Exception {
        var output = new StringBuilder();
        String exec = docker.execCreateCmd(id).withCmd("sh", "-c", command)
                .withAttachStdout(true).withAttachStderr(true).exec().getId();
        docker.execStartCmd(exec).exec(new ResultCallback.Adapter<Frame>() {
            @Override
            public void onNext(Frame frame) {
                output.append(new String(frame.getPayload()));
            }
        }).awaitCompletion();
        return new Result(docker.inspectExecCmd(exec).exec().getExitCodeLong(), output.toString());
    }

    public static void main(String[] args) throws Exception {
        var config = DefaultDockerClientConfig.createDefaultConfigBuilder().build();
        var http = new ZerodepDockerHttpClient.Builder().dockerHost(config.getDockerHost()).build();
        try (DockerClient docker = DockerClientImpl.getInstance(config, http)) {
            String id = docker.createContainerCmd("python:test")
                    .withHostConfig(HostConfig.newHostConfig().withRuntime(args[0]))
                    .withWorkingDir("/app").withCmd("sleep", "600").exec().getId();
            Files.writeString(Path.of("main.py"), "open('answer', 'w').write(str(6 * 7))");
            docker.copyArchiveToContainerCmd(id).withHostResource("main.py").withRemotePath("/app").exec();
            docker.startContainerCmd(id).exec();

            Result result = exec(docker, id, "python3 main.py && rm main.py && cat answer; exit 3");
            assert result.equals(new Result(3, "42")) : result;
            try (var tar = new TarArchiveInputStream(docker.copyArchiveFromContainerCmd(id, "/app/answer").exec())) {
                tar.getNextEntry();
                assert new String(tar.readAllBytes()).equals("42");
            }
            System.out.println(exec(docker, id, "id -u").output());
            docker.removeContainerCmd(id).withForce(true).exec();
        }
    }
}

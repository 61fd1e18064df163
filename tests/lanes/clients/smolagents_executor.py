"""A Jupyter kernel behind a published port, over HTTP and a WebSocket."""

import sys

from smolagents import AgentLogger, DockerExecutor, FinalAnswerTool, LogLevel

executor = DockerExecutor(
    additional_imports=[],
    logger=AgentLogger(LogLevel.OFF),
    image_name="smolagents:test",
    build_new_image=False,
    container_run_kwargs={"runtime": sys.argv[1]},
)
try:
    executor.send_tools({"final_answer": FinalAnswerTool()})
    executor.send_variables({"x": 6})
    executor("import os, pathlib; pathlib.Path('answer').write_text(str(x * 7))")
    result = executor("final_answer(int(open('answer').read()))")
    assert result.is_final_answer and result.output == 42, result
    print(executor("print(os.getuid())").logs)
finally:
    executor.cleanup()

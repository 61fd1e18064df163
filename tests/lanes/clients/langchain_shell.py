"""An agent with the Docker shell tool. A list of tool calls stands in for the model."""

import sys

from langchain.agents import create_agent
from langchain.agents.middleware import DockerExecutionPolicy, ShellToolMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage

COMMANDS = [
    "mkdir project && cd project && echo 'print(6 * 7)' >main.py && pwd",
    "python3 main.py",
    "(exit 3)",
    "id -u",
]


class Scripted(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


calls = [{"name": "shell", "args": {"command": c}, "id": c} for c in COMMANDS]
model = Scripted(messages=iter([*(AIMessage("", tool_calls=[call]) for call in calls), "done"]))
policy = DockerExecutionPolicy(image="python:test", extra_run_args=[f"--runtime={sys.argv[1]}"])
agent = create_agent(model, middleware=[ShellToolMiddleware(execution_policy=policy)])
messages = agent.invoke({"messages": ["go"]})["messages"]
made, ran, failed, user = (message for message in messages if isinstance(message, ToolMessage))
assert (made.content.strip(), ran.content.strip()) == ("/project", "42"), (made, ran)
assert failed.artifact["exit_code"] == 3
print(user.content)

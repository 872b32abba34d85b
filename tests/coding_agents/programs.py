"""Claude Code and Codex, each with a home of its own and nothing of the caller's environment."""

import json
import subprocess
import uuid

from harness.process import Process
from interop.programs import MODEL, TOOLS

PACKAGES = TOOLS / "agents/node_modules"


class AgentProcess(Process):
    patience_s = 180
    environment = staticmethod(dict)


class Agent:
    """One user's installation. `proxy_url` gets any call that is not for loopback."""

    def __init__(self, folder, url, proxy_url):
        self.url, self.home, self.project = url, folder / "home", folder / "project"
        self.home.mkdir(parents=True)
        self.project.mkdir()
        self.flags = []
        self.env = {"HOME": str(self.home), "TMPDIR": str(self.home), "PATH": "/usr/bin:/bin"}
        self.env |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"], proxy_url)
        self.env |= {"NO_PROXY": "127.0.0.1"}

    def run(self, command, env):
        options = {"cwd": self.project, "start_new_session": True, "stdout": subprocess.PIPE}
        with AgentProcess(command, self.env | env, **options) as process:
            status = process.wait()
            output = process.process.stdout.read().decode()
        assert status == 0, process.log + output
        return output


class ClaudeCode(Agent):
    name = "claude-code"

    def say(self, words, session=None):
        """Starts a session or continues one, and returns its id when the turn is over."""
        [program] = PACKAGES.glob("@anthropic-ai/claude-code-linux-*/claude")
        new = str(uuid.uuid4())
        which = ["--resume", session] if session else ["--session-id", new]
        env = {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "none",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }
        self.run([program, "-p", words, "--model", MODEL, *which, *self.flags], env)
        return session or new

    def compact(self, session):
        self.say("/compact", session)

    def read(self, name):
        return {"name": "Read", "arguments": {"file_path": str(self.project / name)}}

    def delegate(self, task):
        arguments = {"description": "Check", "prompt": task, "subagent_type": "general-purpose"}
        return [{"name": "Agent", "arguments": arguments}]


class Codex(Agent):
    name = "codex"
    SETTINGS = """
        model = "{model}"
        model_provider = "local"
        check_for_update_on_startup = false
        web_search = "disabled"
        analytics.enabled = false
        feedback.enabled = false
        otel.metrics_exporter = "none"
        [features]
        apps = false
        plugins = false
        remote_plugin = false
        daemon_auto_start = false
        daemon_updates = false
        shell_snapshot = false
        unbounded_connection_retries = false
        [model_providers.local]
        name = "local"
        base_url = "{url}/v1"
        request_max_retries = 0
        stream_max_retries = 0
    """

    def __init__(self, *where):
        super().__init__(*where)
        (self.home / ".codex").mkdir()
        settings = self.SETTINGS.format(model=MODEL, url=self.url)
        (self.home / ".codex/config.toml").write_text(settings)

    def say(self, words, session=None, flags=()):
        [program] = PACKAGES.glob("@openai/codex-linux-*/vendor/*/bin/codex")
        command = [program, "exec", "--json", "--skip-git-repo-check", *self.flags, *flags]
        output = self.run([*command, *(["resume", session] if session else []), words], {})
        return json.loads(output.splitlines()[0])["thread_id"]

    def compact(self, session):
        """It has no command for that here, so the limit at which it compacts is set low."""
        self.say("Carry on.", session, ["-c", "model_auto_compact_token_limit=1000"])

    def read(self, name):
        return {"name": "exec_command", "arguments": {"cmd": f"cat {name}", "login": False}}

    def delegate(self, task):
        def wait(request):
            child = json.loads(request["input"][-1]["output"])["agent_id"]
            return tools | {"name": "wait_agent", "arguments": {"targets": [child]}}

        tools = {"namespace": "multi_agent_v1"}
        return [tools | {"name": "spawn_agent", "arguments": {"message": task}}, wait]

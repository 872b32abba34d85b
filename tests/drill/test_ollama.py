import subprocess
import time

import pytest
from drill import traffic
from drill.rig import Setup, causes, check_healthy, drill, observe
from drill.traffic import letters, words
from harness.ports import reserve_port
from harness.process import clean_environment
from interop.programs import MODEL_FILE, OLLAMA, TOOLS, Program

MODEL_FILES = {"tiny": MODEL_FILE, "words": TOOLS / "words.gguf"}


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """Makes setups that have both models, neither of which sets its own context size."""
    folder = tmp_path_factory.mktemp("ollama")
    home = {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "models"), "OLLAMA_NO_CLOUD": "1"}

    def setup(model="tiny", route="/api/generate", **settings):
        env = home | {"OLLAMA_HOST": f"127.0.0.1:{reserve_port()}"}
        env |= {f"OLLAMA_{name.upper()}": str(value) for name, value in settings.items()}
        return Setup((OLLAMA, "serve"), env, model, route)

    env = setup().env
    with Program(folder, [OLLAMA, "serve"], env) as server:
        server.wait_for_http(int(env["OLLAMA_HOST"].partition(":")[2]), "/")
        for name, path in MODEL_FILES.items():
            recipe = f"FROM {path}\nPARAMETER num_thread 1\nTEMPLATE {{{{ .Prompt }}}}\n"
            (folder / "Modelfile").write_text(recipe)
            command = [OLLAMA, "create", name]
            subprocess.run(command, cwd=folder, env=clean_environment(env), check=True, timeout=120)
    return setup


def loads(trial):
    return trial.sidecar.log.count("loading model tensors")


@pytest.mark.parametrize("route", ["/api/generate", "/v1/completions"])
def test_context_truncated(tmp_path, dice, ollama, route):
    context = dice.choice([256, 512])
    prompt = words(dice, dice.randrange(2 * context, 3 * context))

    def overfill(trial):
        trial.ask(prompt, 4)
        return "truncating input prompt" in trial.sidecar.log

    drill(tmp_path, ollama("words", route, context_length=context), overfill, "context_truncated")


def test_slots_full(tmp_path, dice, ollama):
    prompts = [letters(dice, 20) for _ in range(dice.randrange(3, 5))]
    drill(tmp_path, ollama(context_length=1024), traffic.burst(prompts, 300), "slots_full")


def test_runaway(tmp_path, dice, ollama):
    """Ollama itself stops an answer at ten times the context."""
    endless = traffic.endless(dice.randrange(16, 30), 5)
    drill(tmp_path, ollama(context_length=256), endless, "runaway")


def test_model_load_after_idling(tmp_path, dice, ollama):
    pause_s = dice.uniform(1.5, 2)

    def visit(trial):
        for pause in (0, pause_s, pause_s):
            time.sleep(pause)
            trial.ask()
        return loads(trial) > 1

    drill(tmp_path, ollama(keep_alive="1s", context_length=1024), visit, "model_load")


@pytest.mark.parametrize("route", ["/api/generate", "/v1/completions"])
def test_model_load_after_another_model(tmp_path, dice, ollama, route):
    turns = dice.randrange(2, 4)

    def alternate(trial):
        for model in list(MODEL_FILES) * turns:
            trial.ask(model=model)
        return loads(trial) > 2

    drill(
        tmp_path,
        ollama(route=route, max_loaded_models=1, context_length=1024),
        alternate,
        "model_load",
    )


def test_model_load_for_another_option(tmp_path, dice, ollama):
    def disagree(trial):
        for context in [1024, dice.choice([512, 2048])] * 2:
            trial.ask(**{"options.num_ctx": context})
        return loads(trial) > 2

    report = drill(tmp_path, ollama(), disagree, "model_load", cures=False)
    assert "num_ctx" in report["causes"][0]["cure"]["text"]


def test_engine_hung(tmp_path, dice, ollama):
    freeze = traffic.freeze(800, dice.uniform(4, 5))
    drill(tmp_path, ollama(context_length=1024), freeze, "engine_hung", cures=False)


def test_runner_exited(tmp_path, ollama):
    drill(tmp_path, ollama(context_length=8192), traffic.crash(6000), "engine_exited", cures=False)


def test_cpu_starved(tmp_path, dice, ollama):
    starve = traffic.starve(2500, dice.choice([2, 3]))
    drill(tmp_path, ollama(context_length=4096), starve, "cpu_starved", cures=False)


def test_two_troubles_at_once(tmp_path, dice, ollama):
    prompt = words(dice, dice.randrange(1200, 1500))
    queue = traffic.burst([words(dice, 9) for _ in range(3)], 100)

    def both(trial):
        trial.ask(prompt, 4)
        return queue(trial)

    happened, report = observe(tmp_path, ollama("words", context_length=512), both)
    assert happened and causes(report) == ["context_truncated", "slots_full"]


def test_first_loads_and_two_models_of_different_speeds(tmp_path, dice, ollama):
    def work(trial):
        for model in list(MODEL_FILES) * 6:
            trial.ask(words(dice, 9), model=model)
        trial.ask(letters(dice, dice.randrange(1500, 2000)))
        assert loads(trial) == 2

    check_healthy(tmp_path, ollama(context_length=4096), work)

"""llama.cpp and Ollama answer the same under tracecar as alone."""

import subprocess

import pytest
from harness.process import clean_environment
from interop import sameness
from interop.programs import LLAMA_SERVER, MODEL, MODEL_FILE, OLLAMA
from interop.sameness import KEY, Generation, user, ways_to_stream

SHARED = sameness.openai_generations(MODEL)
SHARED_ROUTES = ["GET /", "GET /health", "GET /metrics", "GET /v1/models", "GET /v1/models/"]
SHARED_ROUTES += ["POST /v1/chat/completions", "POST /v1/embeddings", "OPTIONS /v1/models"]


def native_completion(prompt):
    return {"prompt": prompt, "n_predict": 3, "temperature": 0, "seed": 1}


def embedding(prompt):
    return {"model": MODEL, "input": prompt}


LLAMA_CPP = SHARED | ways_to_stream("native", "/completion", native_completion, with_usage=False)
LLAMA_CPP_POOLING = {
    "embeddings": Generation("/v1/embeddings", embedding, counts=False),
    "native embeddings": Generation("/embedding", embedding, counts=False),
}
LLAMA_CPP_ROUTES = [*SHARED_ROUTES, "GET /props", "POST /props", "GET /slots", "POST /tokenize"]
LLAMA_CPP_ROUTES += ["GET /lora-adapters", "POST /infill", "POST /rerank", "POST /apply-template"]


def with_options(body):
    return {"model": MODEL, "options": {"num_predict": 3, "temperature": 0}, **body}


OLLAMA_GENERATIONS = {
    **SHARED,
    **ways_to_stream(
        "native chat", "/api/chat", lambda p: with_options({"messages": user(p)}), with_usage=False
    ),
    **ways_to_stream(
        "generate", "/api/generate", lambda p: with_options({"prompt": p}), with_usage=False
    ),
}
OLLAMA_ROUTES = [*SHARED_ROUTES, "GET /api/tags", "GET /api/ps", "GET /api/version"]
OLLAMA_ROUTES += ["POST /api/show", "POST /api/embed", "POST /api/copy", "GET /api/status"]


def assert_counted(wrapped, generations):
    for (name, _), record in wrapped.records.items():
        assert record["outcome"] == "ok", name
        assert not generations[name].counts or record["output_length"] > 0, name


@pytest.mark.parametrize(
    ("flags", "generations"),
    [([], LLAMA_CPP), (["--embeddings", "--pooling", "mean"], LLAMA_CPP_POOLING)],
    ids=["generation", "pooling"],
)
def test_llama_cpp(tmp_path, flags, generations):
    command = [LLAMA_SERVER, "-m", MODEL_FILE, "--alias", MODEL, "--host", "0.0.0.0", "--offline"]
    command += ["--api-key", KEY, "-t", 1, "-np", 1, "--no-ui", *flags]
    alone, wrapped = sameness.run_both(
        tmp_path, command, {}, 8080, "/health", generations, LLAMA_CPP_ROUTES
    )
    sameness.assert_same(alone, wrapped)
    assert alone.statuses["GET /props", True, False][0] == 401
    assert_counted(wrapped, generations)
    if not flags:
        assert wrapped.records["chat, streamed", "hit"]["cached_tokens"] > 0


def test_ollama(tmp_path):
    env = {"HOME": str(tmp_path), "OLLAMA_MODELS": str(tmp_path / "models")}
    env |= {"OLLAMA_NO_CLOUD": "1", "OLLAMA_HOST": "0.0.0.0"}
    (tmp_path / "Modelfile").write_text(f"FROM {MODEL_FILE}\nPARAMETER num_thread 1\n")

    def create_model(launcher):
        command = [*launcher, OLLAMA, "create", MODEL]
        subprocess.run(
            command,
            cwd=tmp_path,
            env=clean_environment(env),
            check=True,
            capture_output=True,
            timeout=120,
        )

    command = [OLLAMA, "serve"]
    alone, wrapped = sameness.run_both(
        tmp_path,
        command,
        env,
        11434,
        "/",
        OLLAMA_GENERATIONS,
        OLLAMA_ROUTES,
        create_model,
        lambda run: run.ask_oddly(MODEL),
    )
    sameness.assert_same(alone, wrapped)
    assert_counted(wrapped, OLLAMA_GENERATIONS)

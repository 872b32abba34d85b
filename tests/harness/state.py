"""What real engines answered about their state, for a scripted one to repeat."""

import json
from pathlib import Path

from .events import answer

FOLDER = Path(__file__).parent.parent / "fixtures/state"


def recorded(name):
    text = (FOLDER / name).read_text()
    return json.loads(text) if name.endswith(".json") else text.encode()


def vllm_answers():
    return {
        "/metrics": recorded("vllm_metrics.txt"),
        "/version": recorded("vllm_version.json"),
        "/v1/models": recorded("vllm_models.json"),
    }


def sglang_answers():
    return {
        "/v1/loads": recorded("sglang_loads.json"),
        "/server_info": recorded("sglang_server_info.json"),
        "/v1/models": recorded("sglang_models.json"),
    }


def llama_cpp_answers():
    return {"/props": recorded("llama_cpp_props.json"), "/slots": recorded("llama_cpp_slots.json")}


def ollama_answers(context_tokens=8192, version=None):
    loaded = recorded("ollama_ps.json")
    loaded["models"][0]["context_length"] = context_tokens
    named = {"version": version} if version else recorded("ollama_version.json")
    return {"/api/version": named, "/api/ps": loaded}


def as_vllm(call):
    call.respond(answer(system_fingerprint="vllm-0.35.0-76efdc0a"))


def as_sglang(call):
    call.respond(answer(metadata={"weight_version": "default"}))


def as_llama_cpp(call):
    call.respond(answer(), headers={"Server": "llama.cpp"})

# An overlay for ../docker-compose.yml. MODEL is a Hugging Face repository of GGUF files.
services:
  simulated-engine: {profiles: [simulated]}
  sample-traffic: {profiles: [simulated]}

  tracecar:
    environment:
      TRACECAR_UPSTREAM: http://engine:8080
      TRACECAR_ENGINE_SLOTS: ${SLOTS:-1}
    # So that the engine is stopped only after the drain.
    depends_on: [engine]

  engine:
    image: ghcr.io/ggml-org/llama.cpp:server-b9282
    command: [-hf, "${MODEL:-Qwen/Qwen2.5-0.5B-Instruct-GGUF}", --host, 0.0.0.0, --port, "8080",
              --parallel, "${SLOTS:-1}"]
    environment: {LLAMA_CACHE: /models}
    volumes: ["llama-cpp-models:/models"]

volumes:
  llama-cpp-models:

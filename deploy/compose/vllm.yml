# An overlay for ../docker-compose.yml. Needs an NVIDIA GPU. MODEL is a Hugging Face repository.
services:
  simulated-engine: {profiles: [simulated]}
  sample-traffic: {profiles: [simulated]}

  tracecar:
    environment:
      TRACECAR_UPSTREAM: http://engine:8000
      # The engine exports its own spans straight here, and names this service to do so.
      TRACECAR_JOIN_ENGINE_SPANS: "true"
      TRACECAR_OTLP_GRPC_LISTEN: 0.0.0.0:4317
      TRACECAR_ADMIN_HOSTS: tracecar
    # So that the engine is stopped only after the drain.
    depends_on: [engine]

  engine:
    image: vllm/vllm-openai:v0.35.0
    entrypoint: [vllm, serve]
    command:
      - ${MODEL:-Qwen/Qwen3-0.6B}
      # Its spans give the phases and the counts, and change no reply. Cached tokens need
      # --enable-prompt-tokens-details, which shows each caller what others have sent.
      - --otlp-traces-endpoint=tracecar:4317
    environment:
      HF_TOKEN:
      OTEL_TRACES_SAMPLER: always_on # tracecar does the sampling
    ipc: host
    volumes: ["vllm-models:/root/.cache/huggingface"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes:
  vllm-models:

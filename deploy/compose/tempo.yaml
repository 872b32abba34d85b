server:
  http_listen_port: 3200
  # With the querier's limit below, so that the largest trace can be read back.
  grpc_server_max_recv_msg_size: 100000000
  grpc_server_max_send_msg_size: 100000000
distributor:
  receivers:
    otlp:
      protocols:
        http: {endpoint: "0.0.0.0:4318"}
        grpc: {endpoint: "0.0.0.0:4317"}
  # No limit. The default, 2,048 bytes, would cut captured prompts and leave their JSON broken.
  max_attribute_bytes: 0
live_store:
  # Spans from tracecar's spool can be a week old. By default, a search by time would miss those
  # that come over two minutes late.
  wal: {ingestion_time_range_slack: 168h}
storage:
  trace:
    backend: local
    local: {path: /var/tempo/blocks}
    wal: {path: /var/tempo/wal}
# Past the defaults, 10,000 live traces and 5 MB in one, Tempo discards spans and still answers 200.
overrides:
  defaults:
    ingestion: {max_traces_per_user: 200000}
    global: {max_bytes_per_trace: 50000000}
querier:
  frontend_worker:
    grpc_client_config: {max_send_msg_size: 100000000}
usage_report:
  reporting_enabled: false

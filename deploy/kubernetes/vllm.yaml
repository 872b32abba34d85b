# tracecar as a native sidecar beside each vLLM replica. Replicas share nothing.
apiVersion: apps/v1
kind: Deployment
metadata: {name: vllm}
spec:
  replicas: 2
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8711"}
    spec:
      # The engine's preStop hook, then its own exit, then tracecar's drain and flush.
      terminationGracePeriodSeconds: 660
      automountServiceAccountToken: false
      # The Service below would set VLLM_PORT, which vLLM reads as a setting.
      enableServiceLinks: false
      initContainers:
        - name: tracecar
          image: tracecar:0.1.0 # built from deploy/Dockerfile; give your registry's name for it
          restartPolicy: Always
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          args:
            - --upstream=http://127.0.0.1:8000
            - --otlp-endpoint=http://otel-collector:4318
            - --resource-attributes=k8s.pod.name=$(POD_NAME),k8s.namespace.name=$(POD_NAMESPACE)
            - --instance-name=$(POD_NAME)
            - --data-dir=/var/lib/tracecar/data
            - --max-data-size=1GiB
            - --join-engine-spans
            - --otlp-grpc-listen=127.0.0.1:4317
            - --max-buffered-size=256MiB
          ports:
            - {name: http, containerPort: 8710}
            # Other pods get only health and metrics. The viewer opens through kubectl port-forward.
            - {name: admin, containerPort: 8711}
          startupProbe: {httpGet: {path: /healthz, port: 8711}, periodSeconds: 1, failureThreshold: 30}
          livenessProbe: {httpGet: {path: /healthz, port: 8711}}
          readinessProbe: {httpGet: {path: /readyz, port: 8711}}
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 768Mi}
          volumeMounts: [{name: tracecar-data, mountPath: /var/lib/tracecar}]
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.35.0
          command: [vllm, serve, Qwen/Qwen3-0.6B]
          args:
            - --host=127.0.0.1
            # Its spans give the phases and the counts, and change no reply. Cached tokens need
            # --enable-prompt-tokens-details, which shows each caller what others have sent.
            - --otlp-traces-endpoint=127.0.0.1:4317
          env:
            - {name: OTEL_TRACES_SAMPLER, value: always_on} # tracecar does the sampling
          # The engine listens on loopback, so this goes through tracecar.
          readinessProbe: {httpGet: {path: /health, port: 8710}, timeoutSeconds: 5}
          lifecycle:
            # A native sidecar gets SIGTERM only after this container has exited, too late to save
            # a generation. So hold the engine up: 10 s for the Service to stop sending requests,
            # then until none is in flight, 600 s at most.
            preStop:
              exec:
                command:
                  - python3
                  - -c
                  - |
                    import sys, time, urllib.request
                    url, settle, patience = sys.argv[1:]
                    deadline = time.monotonic() + float(patience)
                    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                    time.sleep(float(settle))
                    while time.monotonic() < deadline:
                        if b"\ntracecar_requests_in_flight 0\n" in direct.open(url, timeout=5).read():
                            break
                        time.sleep(0.5)
                  - http://127.0.0.1:8711/metrics
                  - "10"
                  - "600"
          resources:
            limits: {nvidia.com/gpu: "1"}
          volumeMounts: [{name: shared-memory, mountPath: /dev/shm}]
      volumes:
        - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
        # It outlives the container, but not the pod. Past sizeLimit the pod is evicted, engine and
        # all, so keep that well above --max-data-size.
        - {name: tracecar-data, emptyDir: {sizeLimit: 2Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: vllm}
spec:
  selector: {app: vllm}
  ports: [{name: http, port: 8000, targetPort: 8710}]

"""OTLP through its makers' own packages, which know nothing of tracecar's schema."""

import base64
import gzip
import json
import queue
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from .servers import Server
from .wire import PATIENCE_S, wait_until

Request = trace_service_pb2.ExportTraceServiceRequest
Response = trace_service_pb2.ExportTraceServiceResponse
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
PROTOBUF = {"Content-Type": "application/x-protobuf"}
PROTOCOLS = ["http/json", "http/protobuf", "grpc"]


def _respell_ids(node, respell):
    """OTLP JSON has ids in hex, where protobuf's own JSON has base64."""
    if isinstance(node, list):
        return [_respell_ids(item, respell) for item in node]
    if not isinstance(node, dict):
        return node
    ids = ("traceId", "spanId", "parentSpanId")
    return {k: respell(v) if k in ids else _respell_ids(v, respell) for k, v in node.items()}


def from_json(body):
    """Strict: an unknown key is an error."""
    document = json.loads(body.decode())
    document = _respell_ids(document, lambda text: base64.b64encode(bytes.fromhex(text)).decode())
    return json_format.ParseDict(document, Request())


def to_json(request, names_enums=False):
    document = json_format.MessageToDict(request, use_integers_for_enums=not names_enums)
    return json.dumps(_respell_ids(document, lambda text: base64.b64decode(text).hex())).encode()


def entries(*requests):
    """Each span with its resource and scope, however they were batched."""
    return [
        (resource.resource, resource.schema_url, scope.scope, scope.schema_url, span)
        for request in requests
        for resource in request.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


class Gathering:
    def wait_for(self, count):
        wait_until(lambda: len(entries(*self.requests)) >= count, f"{count} spans")
        return entries(*self.requests)


class HttpCollector(Gathering, Server):
    def __init__(self, **where):
        self.requests, self.headers = [], []
        super().__init__(self._take, **where)

    def _take(self, call):
        body = gzip.decompress(call.body) if call.header("content-encoding") else call.body
        kind = call.header("content-type")
        decode = {"application/json": from_json, "application/x-protobuf": Request.FromString}[kind]
        self.headers.append({name.lower(): value for name, value in call.headers})
        self.requests.append(decode(body))
        call.respond(b"{}" if decode is from_json else b"", content_type=kind)


class GrpcCollector(Gathering, trace_service_pb2_grpc.TraceServiceServicer):
    """Accepts each batch, unless `answers` holds a function of the call's context."""

    def __init__(self, certificate=None, port=0, options=()):
        self.requests, self.headers, self.peers, self.answers = [], [], [], queue.Queue()
        self.server = grpc.server(ThreadPoolExecutor(2), options=options)
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self, self.server)
        if certificate:
            pem = certificate.read_bytes()
            mutual = grpc.ssl_server_credentials([(pem, pem)], pem, require_client_auth=True)
            self.port = self.server.add_secure_port(f"127.0.0.1:{port}", mutual)
        else:
            self.port = self.server.add_insecure_port(f"127.0.0.1:{port}")
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        self.server.start()

    def Export(self, request, context):
        self.headers.append(dict(context.invocation_metadata()))
        self.peers.append(context.peer())
        self.requests.append(request)
        return Response() if self.answers.empty() else self.answers.get()(context)

    def close(self):
        self.server.stop(None).wait()


def grpc_export(address, body, method=EXPORT, authority=None, **options):
    """Sends bytes as they are, and returns the parsed response."""
    settings = [("grpc.enable_http_proxy", 0)]
    settings += [("grpc.default_authority", authority)] if authority else []
    with grpc.insecure_channel("{}:{}".format(*address), settings) as channel:
        return Response.FromString(channel.unary_unary(method)(body, PATIENCE_S, **options))

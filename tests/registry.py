"""A stand-in for Confluent's schema registry, which has no package that these tests could install.

It speaks the part of the REST API that confluent-kafka's client uses.
"""

import json
import re
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.timestamp_pb2 import DESCRIPTOR as TIMESTAMP

USER, PASSWORD = "key", "s3cret:pass"


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.schemas, self.subjects = [], {}
        self.outage = None
        """A status to answer every request with."""
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.settings = {
            "schema_registry_url": self.url,
            "schema_registry_username": USER,
            "schema_registry_password": PASSWORD,
        }
        self.client = SchemaRegistryClient(
            {"url": self.url, "basic.auth.user.info": f"{USER}:{PASSWORD}"}
        )
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def avro(self, schema, field=MessageField.VALUE):
        text = json.dumps(schema) if isinstance(schema, dict) else schema
        return self._bound(AvroSerializer(self.client, text, conf=BY_TOPIC), field)

    def json(self, schema):
        return self._bound(JSONSerializer(json.dumps(schema), self.client, conf=BY_TOPIC))

    def protobuf(self, kind):
        return self._bound(ProtobufSerializer(kind, self.client, BY_TOPIC))

    def _bound(self, serializer, field=MessageField.VALUE):
        context = SerializationContext("inputs", field)
        return lambda message: serializer(message, context)

    def answer(self, path, body):
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            known = self.schemas[int(found[1]) - 1 : int(found[1])]
            return (200, known[0]) if known else (404, {"error_code": 40403, "message": "none"})
        if not (found := re.fullmatch(r"/subjects/([^/]+)(/versions)?(?:/(\d+))?", path)):
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        subject = unquote(found[1])
        versions = self.subjects.setdefault(subject, [])
        if body and body not in versions:
            versions.append(body)
            self.schemas += [] if body in self.schemas else [body]
        schema = body or versions[int(found[3]) - 1]
        numbers = {"id": self.schemas.index(schema) + 1, "version": versions.index(schema) + 1}
        return 200, schema | numbers | {"subject": subject}


BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        credentials = b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.server.outage:
            status, answer = self.server.outage, {"message": "away"}
        elif self.headers.get("Authorization") != f"Basic {credentials}":
            status, answer = 401, {"error_code": 401, "message": "Unauthorized"}
        else:
            status, answer = self.server.answer(urlsplit(self.path).path, body)
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET  # noqa: N815 - the name that http.server calls

    def log_message(self, *_):
        pass


def record_schema(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def protobuf_class(name, *files):
    """`files` are descriptors in Protobuf's text format, each after those that it imports."""
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(TIMESTAMP.serialized_pb)
    for text in files:
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))

"""Makes and reads records with confluent-kafka's own serializers, against a running schema registry.

    serializers.py make URL                print each case as a line of JSON, with its key and value in base64
    serializers.py read URL NAME BASE64    print what the deserializer of a case reads from a value
    serializers.py record URL FOLDER       save the cases and the registry's answers, for the unit tests

The expected JSON is written out here, so that it owes nothing to the code under test.
"""

# Google's packages come without types.
# mypy: disable-error-code="import-untyped"

import base64
import datetime as dt
import functools
import json
import sys
import tempfile
import urllib.parse
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.common.protobuf import decimal_to_protobuf
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.type import date_pb2
from grpc_tools import protoc

HERE = Path(__file__).parent
# The first whole number that a double cannot hold.
ID = 2**53 + 1
# Otherwise the serializers ask for the topic's subject, through an API that only Confluent's registry has.
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


@dataclass
class Datum:
    """A key or a value, with the JSON that it should be shown as."""

    write: Callable[[Any, SerializationContext], Any]
    read: Callable[[bytes, SerializationContext], Any]
    value: Any
    expected: Any


Case = tuple[str, Datum, Datum]


def register(client: SchemaRegistryClient, name: str, subject: str, schema: Schema) -> SchemaReference:
    client.register_schema(subject, schema)
    return SchemaReference(name, subject, 1)


def record(name: str, defaults: dict[str, Any] | None = None, /, **types: Any) -> dict[str, Any]:
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    for field in fields:
        if defaults and field["name"] in defaults:
            field["default"] = defaults[field["name"]]
    return {"type": "record", "name": name, "namespace": "shop", "fields": fields}


def logical(kind: str, name: str, /, **more: Any) -> dict[str, Any]:
    return {"type": kind, "logicalType": name, **more}


def avro_cases(client: SchemaRegistryClient) -> Iterator[Case]:
    def schema(definition: Any, *references: SchemaReference) -> Schema:
        return Schema(json.dumps(definition), "AVRO", list(references))

    def datum(schema: Schema, value: Any, expected: Any) -> Datum:
        write = AvroSerializer(client, schema, conf=BY_TOPIC)
        return Datum(write, AvroDeserializer(client, conf=BY_TOPIC), value, expected)

    money = logical("bytes", "decimal", precision=22, scale=2)
    definition = record(
        "Order",
        {"note": None, "currency": "EUR"},
        id="long",
        status={"type": "enum", "name": "Status", "symbols": ["NEW", "PAID"]},
        placed=logical("long", "timestamp-millis"),
        lines={"type": "array", "items": record("Line", sku="string", amount=money)},
        note=["null", "string"],
        currency="string",
    )
    amounts = {"tea": "12.50", "pot": "-0.05", "shop": "12345678901234567890.12"}
    order = {"id": ID, "status": "PAID", "placed": "2026-03-01T14:30:00.123Z"}
    order |= {"lines": [{"sku": sku, "amount": amount} for sku, amount in amounts.items()]}
    order |= {"note": "für Zoë", "currency": "EUR"}
    typed = order | {
        "placed": dt.datetime(2026, 3, 1, 14, 30, 0, 123000, dt.UTC),
        "lines": [{"sku": sku, "amount": Decimal(amount)} for sku, amount in amounts.items()],
    }
    key = datum(schema(record("OrderKey", id="long")), {"id": ID}, {"id": ID})
    yield "avro", key, datum(schema(definition), typed, order)

    moment = dt.datetime(2026, 3, 1, 14, 30, 0, 123456)
    utc = moment.replace(tzinfo=dt.UTC)
    rate = logical("fixed", "decimal", name="Rate", size=8, precision=9, scale=4)
    token = "123e4567-e89b-12d3-a456-426614174000"
    card, voucher = record("Card", code="string"), record("Voucher", code="string")
    # A field's type, its value, and how that is shown.
    fields: dict[str, tuple[Any, Any, Any]] = {
        "least": ("long", -(2**63), -(2**63)),
        "most": ("long", 2**63 - 1, 2**63 - 1),
        "flag": ("boolean", True, True),
        "single": ("float", 0.1, 0.1),
        "double": ("double", 0.1 + 0.2, 0.30000000000000004),
        "endless": (["null", "double"], float("inf"), "Infinity"),
        "blob": ("bytes", b"\x00\xff", "AP8="),
        "pair": ({"type": "fixed", "name": "Pair", "size": 2}, b"ab", "YWI="),
        "counts": ({"type": "map", "values": "int"}, {"a": 1}, {"a": 1}),
        "day": (logical("int", "date"), dt.date(1969, 12, 31), "1969-12-31"),
        "millis": (logical("int", "time-millis"), dt.time(14, 30, 0, 5000), "14:30:00.005"),
        "micros": (logical("long", "time-micros"), moment.time(), "14:30:00.123456"),
        "instant": (logical("long", "timestamp-micros"), utc, f"{moment.isoformat()}Z"),
        "never": (logical("long", "timestamp-millis"), 253402300799000, "9999-12-31T23:59:59Z"),
        "local": (logical("long", "local-timestamp-micros"), moment, moment.isoformat()),
        "token": (logical("string", "uuid"), uuid.UUID(token), token),
        "rate": (rate, Decimal("-1.5"), "-1.5000"),
        "span": (
            logical("fixed", "duration", name="Span", size=12),
            bytes([1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0]),
            {"months": 1, "days": 2, "milliseconds": 3},
        ),
        "either": (["null", "long", "string"], "7", "7"),
        "wide": (["int", "long"], ("long", 7), {"long": 7}),
        "payment": ([card, voucher], ("shop.Voucher", {"code": "x"}), {"shop.Voucher": {"code": "x"}}),
    }
    types, values, shown = ({name: field[part] for name, field in fields.items()} for part in range(3))
    key = datum(schema({"type": "string"}), "order-1", "order-1")
    yield "avro-types", key, datum(schema(record("Types", **types)), values, shown)

    address = register(client, "shop.Address", "shop/address.avsc", schema(record("Address", city="string")))
    person = schema(record("Customer", name="string", home="shop.Address"), address)
    customer = register(client, "shop.Customer", "shop/customer.avsc", person)
    parcel = schema(
        record("Parcel", customer="shop.Customer", to=["null", "shop.Address"]), customer, address
    )
    sent = {"customer": {"name": "c-1", "home": {"city": "Oslo"}}, "to": {"city": "Bergen"}}
    yield "avro-references", datum(schema({"type": "long"}), ID, ID), datum(parcel, sent, sent)

    yield "avro-bytes", key, datum(schema({"type": "bytes"}), b"\x00\xffraw", "AP9yYXc=")


@functools.cache
def compile_protos() -> descriptor_pool.DescriptorPool:
    # These imports come as Python modules only, so protoc is given their descriptors.
    known = descriptor_pb2.FileDescriptorSet()
    for module in (descriptor_pb2, meta_pb2, decimal_pb2, date_pb2):
        known.file.add().ParseFromString(module.DESCRIPTOR.serialized_pb)
    well_known = Path(protoc.__file__).parent / "_proto"
    with tempfile.TemporaryDirectory() as folder:
        given, made = Path(folder, "given"), Path(folder, "made")
        given.write_bytes(known.SerializeToString())
        options = [f"-I{HERE}", f"-I{well_known}", f"--descriptor_set_in={given}", f"-o{made}"]
        if protoc.main(["protoc", *options, "--include_imports", "shop/order.proto"]):
            sys.exit("protoc failed")
        files = descriptor_pb2.FileDescriptorSet.FromString(made.read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    return pool


def protobuf_cases(client: SchemaRegistryClient) -> Iterator[Case]:
    pool = compile_protos()

    def datum(name: str, given: Any, expected: Any) -> Datum:
        kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        deserializer = ProtobufDeserializer(kind, BY_TOPIC)

        def read(data: bytes, context: SerializationContext) -> Any:
            message = deserializer(data, context)
            return json_format.MessageToDict(message, preserving_proto_field_name=True, descriptor_pool=pool)

        value = json_format.ParseDict(given, kind(), descriptor_pool=pool)
        return Datum(ProtobufSerializer(kind, client, BY_TOPIC), read, value, expected)

    line = {"sku": "tea", "amount": "12.50"}
    typed_line = line | {"amount": json_format.MessageToDict(decimal_to_protobuf(Decimal("12.50"), 2))}
    order = {
        "id": ID,
        "status": "PAID",
        "serial": 2**64 - 1,
        "customer": {"name": "c-1", "home": {"city": "Oslo"}},
        "ship_to": {"city": "Bergen"},
        "notes": {str(-ID): "für Zoë"},
        "lines": [line],
        "placed": "2026-03-01T14:30:00.123Z",
        "patience": "1.500s",
        "points": -(2**63),
        "extra": {"tags": ["a", None, 1.5]},
        "attachment": {"@type": "type.googleapis.com/shop.Address", "city": "Bodø"},
        "due": {"year": 2026, "month": 3, "day": 9},
        "card": "visa",
        "floor": 0,
        "signature": "AP8=",
        "weight": 0.1,
        "gift": False,
    }
    key = datum("shop.OrderKey", {"id": ID}, {"id": ID})
    value = datum("shop.Order", order | {"lines": [typed_line]}, order)
    yield "protobuf", key, value
    yield "protobuf-nested", key, datum("shop.Order.Line", typed_line, line)

    # The serializer registers compiled descriptors. Confluent's registry hands them back as text and
    # Apicurio does not, so this case is the same bytes under the id of the text.
    def source(name: str, *references: SchemaReference) -> Schema:
        return Schema((HERE / name).read_text(), "PROTOBUF", list(references))

    address = register(client, "shop/address.proto", "text/address", source("shop/address.proto"))
    customer = register(
        client, "shop/customer.proto", "text/customer", source("shop/customer.proto", address)
    )
    text_id = client.register_schema("text/order", source("shop/order.proto", address, customer))

    def write(message: Any, context: SerializationContext) -> bytes:
        return b"\0" + int(text_id).to_bytes(4) + bytes(value.write(message, context)[5:])

    yield "protobuf-text", key, Datum(write, value.read, value.value, order)


def json_cases(client: SchemaRegistryClient) -> Iterator[Case]:
    def schema(properties: dict[str, Any], *references: SchemaReference) -> Schema:
        definition = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
        strict = {"properties": properties, "required": list(properties), "additionalProperties": False}
        return Schema(json.dumps(definition | strict), "JSON", list(references))

    def datum(schema: Schema, value: Any) -> Datum:
        read = JSONDeserializer(schema, schema_registry_client=client, conf=BY_TOPIC)
        return Datum(JSONSerializer(schema, client, conf=BY_TOPIC), read, value, value)

    whole = {"type": "integer"}
    money = register(client, "money.json", "shop/money.json", schema({"cents": whole}))
    priced = schema({"sku": {"type": "string"}, "amount": {"$ref": "money.json"}}, money)
    line = register(client, "line.json", "shop/line.json", priced)
    lines = {"type": "array", "items": {"$ref": "line.json"}}
    order = schema({"id": whole, "lines": lines, "total": {"$ref": "money.json"}}, line, money)
    value = {"id": ID, "lines": [{"sku": "tea", "amount": {"cents": 1250}}], "total": {"cents": 1250}}
    yield "json", datum(schema({"id": whole}), {"id": ID}), datum(order, value)


def cases(url: str) -> Iterator[Case]:
    client = SchemaRegistryClient({"url": url})
    for family in (avro_cases, protobuf_cases, json_cases):
        yield from family(client)


def make(url: str) -> Iterator[dict[str, Any]]:
    for name, key, value in cases(url):
        made = {"name": name}
        for field, datum in ((MessageField.KEY, key), (MessageField.VALUE, value)):
            data = datum.write(datum.value, SerializationContext(name, field))
            made[field.value] = base64.b64encode(data).decode()
        yield made | {"expected_key": key.expected, "expected_value": value.expected}


def read(url: str, name: str, data: bytes) -> str:
    def plain(value: Any) -> str:
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        return value.isoformat() if isinstance(value, dt.date | dt.time) else str(value)

    value = next(value for case, _, value in cases(url) if case == name)
    return json.dumps(value.read(data, SerializationContext(name, MessageField.VALUE)), default=plain)


def save(url: str, folder: Path) -> None:
    made = list(make(url))
    answers: dict[str, Any] = {}

    def ask(path: str) -> None:
        with urllib.request.urlopen(url.rstrip("/") + path, timeout=10) as answer:
            answers[path] = json.load(answer)
        for it in answers[path].get("references", []):
            ask(f"/subjects/{urllib.parse.quote(it['subject'], safe='')}/versions/{it['version']}")

    for data in (base64.b64decode(case[field]) for case in made for field in ("key", "value")):
        ask(f"/schemas/ids/{int.from_bytes(data[1:5])}")
    (folder / "cases.jsonl").write_text("".join(f"{json.dumps(case)}\n" for case in made))
    (folder / "answers.jsonl").write_text("".join(f"{json.dumps(pair)}\n" for pair in answers.items()))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["make", url]:
            print("\n".join(json.dumps(case) for case in make(url)))
        case ["read", url, name, data]:
            print(read(url, name, base64.b64decode(data)))
        case ["record", url, folder]:
            save(url, Path(folder))
        case _:
            sys.exit(__doc__)

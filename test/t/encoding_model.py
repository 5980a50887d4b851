"""docs/encoding.md in Python, sharing nothing with the C."""

import collections
import datetime
import decimal
import hashlib
import math
import struct
import uuid

Json = collections.namedtuple("Json", "value")
Array = collections.namedtuple("Array", "dimensions elements")
Range = collections.namedtuple("Range", "flags lower upper")
Multirange = collections.namedtuple("Multirange", "ranges")
Composite = collections.namedtuple("Composite", "fields")
Interval = collections.namedtuple("Interval", "months days microseconds")
Other = collections.namedtuple("Other", "text")

EPOCH = datetime.datetime(2000, 1, 1)
MICROSECOND = datetime.timedelta(microseconds=1)
WORD = 2**64


def field(tag, payload=b""):
    length, header = len(payload), b""
    while length > 127:
        header += bytes([length & 127 | 128])
        length >>= 7
    return tag.encode() + header + bytes([length]) + payload


def integer(value, tag="i"):
    size = 0 if value == 0 else (value if value > 0 else ~value).bit_length() // 8 + 1
    return field(tag, value.to_bytes(size, "big", signed=True))


def number(value):
    if not value.is_finite():
        return field("n", bytes([2 if value.is_nan() else 3 if value > 0 else 4]))
    numerator, denominator = value.as_integer_ratio()
    if denominator == 1 and -(2**63) <= numerator < 2**63:
        return integer(numerator)
    power = 0
    while numerator % denominator:
        numerator, power = numerator * 10000, power - 1
    rest, digits = abs(numerator) // denominator, []
    while rest:
        rest, digit = divmod(rest, 10000)
        digits.insert(0, digit)
    first = power + len(digits) - 1
    while digits[-1] == 0:
        digits.pop()
    return field("n", struct.pack(f">Bh{len(digits)}H", value < 0, first, *digits))


def json_value(value):
    if isinstance(value, dict):
        members = sorted(value.items(), key=lambda member: member[0].encode())
        return field("o", b"".join(encode(key) + json_value(item) for key, item in members))
    if isinstance(value, list):
        return field("l", b"".join(map(json_value, value)))
    return encode(value)


def moment(value):
    if isinstance(value, datetime.datetime):
        offset = value.utcoffset()
        since = value.replace(tzinfo=None) - EPOCH - (offset or datetime.timedelta())
        return integer(since // MICROSECOND, "p" if offset is None else "P")
    if isinstance(value, datetime.date):
        return integer((value - EPOCH.date()).days, "d")
    since = (datetime.datetime.combine(EPOCH, value.replace(tzinfo=None)) - EPOCH) // MICROSECOND
    if value.tzinfo is None:
        return integer(since, "t")
    return field("T", row([since, int(value.utcoffset().total_seconds())]))


def encode(value):
    match value:
        case None:
            return field("N")
        case bool():
            return integer(int(value), "b")
        case int():
            return number(decimal.Decimal(value))
        case decimal.Decimal():
            return number(value)
        case float() if math.isnan(value):
            return field("f", bytes.fromhex("7FF8000000000000"))
        case float():
            return field("f", struct.pack(">d", value + 0.0))
        case str():
            return field("s", value.encode())
        case bytes():
            return field("x", value)
        case uuid.UUID():
            return field("u", value.bytes)
        case datetime.date() | datetime.time():
            return moment(value)
        case Interval():
            return field("v", row(value))
        case Json():
            return field("j", json_value(value.value))
        case Array():
            bounds = [bound for dimension in value.dimensions for bound in dimension]
            return field("a", row([len(value.dimensions), *bounds, *value.elements]))
        case Range():
            return field("r", row(value[:1] if value.flags == 1 else value))
        case Multirange():
            return field("m", row(value.ranges))
        case Composite():
            return field("c", row(value.fields))
        case Other():
            return field("?", value.text.encode())
    raise TypeError(value)


def row(values):
    return b"".join(map(encode, values))


def digest(rows):
    total = sum(int.from_bytes(hashlib.sha256(row(values)).digest(), "big") for values in rows)
    return f"{len(rows)}:{total % 2 ** 256:064x}"


def key_hash(key):
    state = 0xCBF29CE484222325
    for byte in row(key):
        state = (state ^ byte) * 0x100000001B3 % WORD
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % WORD
    state = (state ^ state >> 27) * 0x94D049BB133111EB % WORD
    return state ^ state >> 31

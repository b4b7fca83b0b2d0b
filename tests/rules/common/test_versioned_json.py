import codecs

import msgspec
import pytest

from conjoin.rules import ConjoinError
from conjoin.rules.common.versioned_json import JsonFormat

COUNTER_FORMAT = JsonFormat("counter", 2, "a counter", "`count`")


class Counter(msgspec.Struct):
    count: int


@pytest.mark.parametrize("version", [1, 2])
def test_decode_reads_each_supported_version_from_text_or_bytes(version):
    text = f' {{"format": "counter", "version": {version}, "count": 7}}'
    for content in (text, text.encode(), codecs.BOM_UTF8 + text.encode()):
        assert COUNTER_FORMAT.matches(content)
        assert COUNTER_FORMAT.decode(content, Counter, "c.json") == Counter(7)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"age,sex\n1,2", "this is not a counter: it names no format. Make one with `count`"),
        (b'{"format": "timer"}', "this is not a counter: its format is 'timer'"),
        (b'{"format": "counter", "version": 3, "count": []}', "this file has version 3, and .* up to 2"),
        (b'{"format": "counter", "version": 2, "count": []}', r"the file is damaged: Expected `int`.*\$.count"),
        (b'{"format": "counter", "ver', "the file is damaged: .*truncated"),
        (b'{"format": "\xff"}', "the file is damaged"),
        (b'{"other": ' + b"[" * 200_000, "the file is damaged: it is nested too deeply"),
    ],
    ids=["table", "other format", "later version", "wrong type", "truncated", "not UTF-8", "nested"],
)
def test_decode_names_the_location_and_the_cause(content, expected):
    with pytest.raises(ConjoinError, match=f"^c.json: {expected}"):
        COUNTER_FORMAT.decode(content, Counter, "c.json")


@pytest.mark.parametrize("content", [b"", b"age,sex", b'{"format": "timer"}', b'{"format": "\xff"}'])
def test_matches_is_false_for_other_content(content):
    assert not COUNTER_FORMAT.matches(content)

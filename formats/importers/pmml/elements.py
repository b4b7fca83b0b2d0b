"""Parse PMML's XML elements and attributes. Parsing fetches nothing and expands no entities."""

import math
import re
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from ....rules import ConjoinError, Label
from ..core.columns import to_python_label
from ..core.options import make_unsupported_error

MAX_ELEMENT_DEPTH = 300
_NAMESPACE_PATTERN = re.compile(r"(\{https?://www\.dmg\.org/PMML-(3_[0-2]|4_[0-4])(_\d)?\})?")


def parse_xml(content: bytes) -> Element:
    """Return the root of `content`, with its namespace removed from all tags. Other namespaces are kept."""
    try:
        root = ElementTree.fromstring(content)
    except DefusedXmlException:
        raise ConjoinError("the XML declares entities, which are never expanded. Export the model again.") from None
    except ParseError as error:
        raise ValueError(error) from None
    namespace = root.tag[: root.tag.rfind("}") + 1]
    level = [root]
    for _ in range(MAX_ELEMENT_DEPTH):
        for element in level:
            element.tag = element.tag.removeprefix(namespace)
        level = [child for element in level for child in element]
    if level:
        raise ConjoinError(f"its elements are nested more than {MAX_ELEMENT_DEPTH} deep. Limit the depth of its trees.")
    if root.tag != "PMML":
        raise ConjoinError(f"this is XML with the root <{root.tag}>, not PMML. Export the model as PMML.")
    if not _NAMESPACE_PATTERN.fullmatch(namespace):
        raise make_unsupported_pmml_error(f'version="{root.get("version")}" in the namespace {namespace[1:-1]}')
    return root


def make_unsupported_pmml_error(construct: str) -> ConjoinError:
    return make_unsupported_error(f"PMML with {construct}", "The page on importing lists the supported elements.")


def get_required_child(element: Element, tag: str) -> Element:
    if (child := element.find(tag)) is None:
        raise ValueError(f"<{element.tag}> has no <{tag}>")
    return child


def get_enum_attribute(element: Element, name: str, *allowed_values: str) -> str:
    """Return the attribute `name` of `element`. It must be in `allowed_values`, whose first entry is the default."""
    value = element.get(name, allowed_values[0])
    if value not in allowed_values:
        raise make_unsupported_pmml_error(f'{name}="{value}" in <{element.tag}>')
    return value


def get_number_attribute(element: Element, name: str, default: float | None = None) -> float:
    """Return the numeric attribute `name` of `element`. It is required unless there is a `default`."""
    value = float(element.attrib[name] if default is None else element.get(name, default))
    if math.isnan(value):
        raise ValueError(f"{name} in <{element.tag}> is NaN")
    return value


def parse_array(element: Element) -> list[str]:
    """Return the space-separated, optionally quoted values in the array `element`."""
    tokens = re.findall(r'"((?:\\"|[^"])*)"|(\S+)', element.text or "")
    if int(element.get("n", len(tokens))) != len(tokens):
        raise ValueError(f'an <{element.tag}> with n="{element.get("n")}" has {len(tokens)} values')
    return [bare or quoted.replace('\\"', '"') for quoted, bare in tokens]


def parse_label(text: str, data_type: str) -> Label:
    """Parse `text` as `data_type`. A string that is a canonical integer becomes an int, as it does in a table."""
    if data_type == "boolean":
        if text.lower() not in ("true", "1", "1.0", "false", "0", "0.0"):
            raise ValueError(f"{text!r} is not a boolean")
        return text.lower() in ("true", "1", "1.0")
    if data_type != "string":
        return to_python_label(float(text))
    return int(text) if re.fullmatch("0|-?[1-9][0-9]{0,14}", text) else text

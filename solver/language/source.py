"""A rule file's text and syntax tree, and source locations for error messages."""

import os
import re
from functools import cached_property
from typing import Any, NamedTuple

from clingo import ast
from clingo.ast import ASTType

from ...rules import ConjoinError
from ...rules.common.files import read_text
from . import lexer

MAX_SOURCE_LENGTH = 20_000_000
MAX_STATEMENTS = 200_000
MAX_NESTING_DEPTH = 100

_PARSER_MESSAGE = re.compile(
    r"<\w+>:(?P<line>\d+):(?P<column>\d+)(?:-(?:(?P<end_line>\d+):)?(?P<end_column>\d+))?: \w+: \w+ error"
)
_DEFAULT_SYNTAX_HINT = "End each rule with a full stop, separate conditions with commas, and put text in double quotes."


class SourceLocation(NamedTuple):
    """A span of `source`. As in clingo, lines and byte columns start at 1. `end` is None for a multi-line span."""

    source: Source
    line: int
    start: int
    end: int | None = None

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}"

    @property
    def text(self) -> str:
        """The text of the span, up to the end of its first line."""
        return self._slice_line(self.start - 1, self.end - 1 if self.end else None)

    @property
    def sort_key(self) -> tuple[int, int]:
        """A key that orders the locations of one file."""
        return self.line, self.start

    def make_error(self, cause: str, hint: str = "") -> ConjoinError:
        """Return an error with this location, `cause`, the source line with the span underlined, and `hint`."""
        prefix = self._slice_line(0, self.start - 1)
        visible_prefix = prefix[-80:].expandtabs(2).lstrip()
        excerpt = visible_prefix + self._slice_line(self.start - 1, None)[:120].expandtabs(2)
        caret_count = max(1, min(len(self.text.rstrip()), 120))
        underline = " " * len(visible_prefix) + "^" * caret_count
        return ConjoinError(f"{self}:{len(prefix) + 1}: {cause[:500]}\n  {excerpt}\n  {underline}\n{hint}".rstrip())

    def _slice_line(self, start: int, end: int | None) -> str:
        return self.source.encoded_lines[self.line - 1][start:end].decode(errors="ignore")


class Source:
    """The parsed `text` of a rule file. Error messages call it `name`."""

    def __init__(self, text: str, name: str) -> None:
        if len(text) > MAX_SOURCE_LENGTH:
            raise ConjoinError(
                f"{name}: a rule file may have at most {MAX_SOURCE_LENGTH // 10**6} MB. Pass large tables as data."
            )
        text = lexer.normalize_punctuation(text)
        self.name = name
        self.lines = text.split("\n")
        self.encoded_lines = text.encode().split(b"\n")
        self.statements: list[ast.AST] = []
        try:
            masked_text = "".join(lexer.mask_decimals(text))
        except lexer.LexerError as error:
            raise self._locate_span(text, *error.span).make_error(error.cause, error.hint) from None
        messages: list[str] = []
        try:
            ast.parse_string(masked_text, self._add_statement, logger=lambda _, message: messages.append(message))
        except RuntimeError:
            raise self._make_syntax_error(masked_text, "".join(messages[:1])) from None

    def __reduce__(self) -> tuple[type[Source], tuple[str, str]]:
        """Pickle the text, since clingo's syntax trees cannot be pickled."""
        return Source, ("\n".join(self.lines), self.name)

    @classmethod
    def from_rules(cls, rules: str | os.PathLike[str] | Source) -> Source:
        """Parse `rules`. A string is the rule text, and a path names a rule file."""
        if isinstance(rules, Source):
            return rules
        if isinstance(rules, os.PathLike):
            return cls(read_text(rules, MAX_SOURCE_LENGTH), os.fspath(rules))
        if not isinstance(rules, str):
            raise ConjoinError(f"rules must be a str or a Path, got {type(rules).__name__}.")
        if re.fullmatch(r"[^\n%#]*\w\.lp", rules):
            raise ConjoinError(
                f"rules={rules!r} looks like a file name, but a str is parsed as rules. Pass Path({rules!r})."
            )
        return cls(rules, "<rules>")

    def _add_statement(self, statement: ast.AST) -> None:
        if len(self.statements) > MAX_STATEMENTS:
            raise Node(self, statement).location.make_error(
                f"a rule file may have at most {MAX_STATEMENTS:,} statements", "Pass large tables as data."
            )
        self.statements.append(statement)

    def _locate_span(self, text: str, start: int, end: int) -> SourceLocation:
        """Return the location of the characters `text[start:end]`."""
        line = text.count("\n", 0, start) + 1
        line_start = text.rfind("\n", 0, start) + 1
        column = len(text[line_start:start].encode()) + 1
        return SourceLocation(self, line, column, column + len(text[start:end].encode()))

    def _make_syntax_error(self, masked_text: str, message: str) -> ConjoinError:
        """Convert the `message` of clingo's parser about `masked_text` to an error with a hint."""
        match = _PARSER_MESSAGE.match(message)
        if not match:
            return ConjoinError(f"{self.name}: invalid rule file. {message}")
        line = int(match["line"])
        column = int(match["column"])
        lines = masked_text.encode().split(b"\n")
        is_at_end = "EOF" in message.split(", expecting")[0] or line > len(lines)
        parsed_lines = lines if is_at_end else [*lines[: line - 1], lines[line - 1][: column - 1]]
        parsed_text = b"\n".join(parsed_lines).rstrip()
        parsed_end = SourceLocation(self, parsed_text.count(b"\n") + 1, len(parsed_text) - parsed_text.rfind(b"\n"))
        follows_term = parsed_end.line < line and re.search(rb'[\w")}]$', parsed_text[-1:])
        if is_at_end or (follows_term and lines[line - 1][column - 1 : column].isalpha()):
            return parsed_end.make_error(
                "syntax error: unterminated rule", "End it with a full stop, or continue after a comma."
            )
        end_column = int(match["end_column"]) if match["end_column"] and not match["end_line"] else None
        location = SourceLocation(self, line, column, end_column)
        prefix = SourceLocation(self, line, 1, column).text
        hint = lexer.find_syntax_hint(prefix + location.text) or lexer.find_syntax_hint(prefix) or _DEFAULT_SYNTAX_HINT
        return location.make_error(f"syntax error, unexpected {location.text[:40]!r}", hint)


class Node:
    """A node of clingo's syntax tree. It caches each attribute, since reading one from clingo is slow."""

    def __init__(self, source: Source, tree: Any, depth: int = 0) -> None:
        self.source = source
        self._tree = tree
        self.depth = depth
        self.kind: ASTType = tree.ast_type
        if depth > MAX_NESTING_DEPTH and hasattr(tree, "location"):
            raise self.location.make_error(
                f"this term is nested more than {MAX_NESTING_DEPTH} deep", "Split it into several rules."
            )

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._tree, name)
        if type(value) is ast.AST:
            value = Node(self.source, value, self.depth + 1)
        elif type(value) is ast.ASTSequence:
            value = [Node(self.source, child, self.depth + 1) for child in value]
        setattr(self, name, value)
        return value

    @cached_property
    def location(self) -> SourceLocation:
        begin, end = self._tree.location
        return SourceLocation(self.source, begin.line, begin.column, end.column if end.line == begin.line else None)

    @cached_property
    def token(self) -> str:
        """The source text of an identifier, number or string. It is empty for any other node."""
        if self.kind == ASTType.Function and not self.arguments:
            return self.name
        return self.location.text if self.kind == ASTType.SymbolicTerm else ""

    @property
    def bare_name(self) -> str | None:
        """The token, if it is an unquoted identifier."""
        initial = self.token[:1]
        return self.token if initial.isalpha() or initial == "_" else None

    @property
    def number(self) -> int | float | None:
        """The token's value, if it is a number."""
        return lexer.parse_number(self.token) if self.token and self.token[0] in ".0123456789" else None

    @property
    def alternatives(self) -> list[Node]:
        """The elements of a pool, or else the node itself."""
        return self.arguments if self.kind == ASTType.Pool else [self]

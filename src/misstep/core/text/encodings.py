"""Bytes as text, in the encoding that the user names or that chardet finds."""

import codecs
import io
import re
from typing import IO, Any

from misstep.core.errors import InputError, UsageError
from misstep.core.settings import setting

MISFIT = "\udcff"
"""Stands for bytes that do not fit the encoding, so that a reader can refuse just their row."""

_UNNAMED = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_CHUNK_BYTES = 1 << 16
_MAX_LINE_BYTES = 1 << 18
_FIRST_TELLING_LINE = re.compile(rb"[\x80-\xff].*?(?<!\0)\n(?!\0)", re.DOTALL)
"""Later lines are not shown to chardet: one stray byte would make all of UTF-8 Windows-1252."""
_MARK = "misstep.misfit"

codecs.register_error(_MARK, lambda error: (MISFIT, error.end))


def check_encoding(name: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), name, _MARK).read()
    except (LookupError, ValueError):
        raise UsageError(
            f"{setting('encoding')}: {name!r} is not a text encoding; "
            "try utf-8, cp1252, mac-roman or gbk"
        ) from None


def _detected(sample: bytes) -> str:
    import chardet  # slow to import

    found = chardet.detect(
        sample,
        max_bytes=len(sample),
        include_encodings=_UNNAMED,
        no_match_encoding="utf-8",
        compat_names=False,
    )["encoding"]
    return "utf-8" if found is None or found == "ascii" else found


class _Recoded(io.RawIOBase):
    """A stream as UTF-8. ASCII says nothing of the rows to come, so it leaves the encoding open."""

    def __init__(self, source: IO[bytes], name: str, encoding: str | None) -> None:
        self._source = source
        self._read = getattr(source, "read1", source.read)
        self._name = name
        self._decoder: codecs.IncrementalDecoder | None = None
        self._unread = io.BytesIO()
        self._has_ended = False
        self.encoding = encoding

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._unread.readinto(buffer)) and not self._has_ended:
            self._unread = io.BytesIO(self._next())
        return size

    def _next(self) -> bytes:
        chunk: bytes = self._read(_CHUNK_BYTES)
        self._has_ended = not chunk
        if self.encoding is None:
            if chunk.isascii() and b"\0" not in chunk:
                return chunk
            chunk += self._source.readline(_MAX_LINE_BYTES)
            line = _FIRST_TELLING_LINE.search(chunk)
            self.encoding = _detected(chunk[: line.end()] if line else chunk)
        self._decoder = self._decoder or codecs.getincrementaldecoder(self.encoding)(_MARK)
        try:
            return self._decoder.decode(chunk, self._has_ended).encode(errors="surrogatepass")
        except UnicodeError as error:
            raise InputError(
                f"cannot read {self._name} as {self.encoding}: {error}; "
                f"name another {setting('encoding')}"
            ) from None


class DecodedText(io.TextIOWrapper):
    """A stream's text, with `\\n` for every line end and no byte-order mark."""

    def __init__(self, source: IO[bytes], name: str, encoding: str | None = None) -> None:
        self._recoded = _Recoded(source, name, encoding)
        super().__init__(io.BufferedReader(self._recoded), "utf-8-sig", "surrogatepass")

    @property
    def source_encoding(self) -> str | None:
        """The encoding of the bytes. None if it was not named, and all so far were ASCII."""
        return self._recoded.encoding

    def misfit(self, text: str, remedy: str = "") -> str | None:
        """An error message if a part of this text had bytes that do not fit the encoding; else
        None.
        """
        if MISFIT not in text:
            return None
        remedy = remedy or f"name its encoding with {setting('encoding')}"
        return f"the file has bytes here that are not {self.source_encoding}; {remedy}"


def line_of_misfit(text: str) -> int:
    return text.count("\n", 0, text.index(MISFIT)) + 1


def decode_file(data: bytes, name: str) -> str:
    """The text of a small file for which no flag names an encoding, such as a recipe."""
    file = DecodedText(io.BytesIO(data), name)
    text = file.read()
    if cause := file.misfit(text, "save it as UTF-8"):
        raise UsageError(f"{name}:{line_of_misfit(text)}: {cause}")
    return text

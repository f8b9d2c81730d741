"""Who may ask, and how much: checked before a body is read."""

import asyncio
import base64
import hmac
import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from fastapi import Request
from starlette.requests import ClientDisconnect

GONE = 499
"""The client left. Only the metrics see this status."""
_BODIES_AT_ONCE = 16
_SECONDS_FOR_A_BODY = 60


@dataclass
class Refusal(Exception):
    status: int
    cause: str

    @property
    def headers(self) -> dict[str, str]:
        return {
            401: {"WWW-Authenticate": "Bearer"},
            413: {"Connection": "close"},
            429: {"Retry-After": "1"},
        }.get(self.status, {})


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def check_caller(request: Request, key: str) -> None:
    headers = request.headers
    if key:
        if not hmac.compare_digest(_given_key(headers.get("authorization", "")), key.encode()):
            raise Refusal(401, "Authorization: send the server's key, as `Bearer KEY`")
        return
    # With no key, any page in the user's browser could reach loopback too.
    host = headers.get("host", "localhost")
    name, _, port = host.rpartition(":")
    if not is_loopback(name if port.isdecimal() else host):
        raise Refusal(403, "Host: without a key, this server answers only to loopback names")
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        raise Refusal(403, "Origin: another site's page may not call this server")


def _given_key(header: str) -> bytes:
    """Also as the password of an address, which is all that some trainers can send."""
    scheme, _, value = header.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""


class Capacity:
    """The traces and bytes that have been accepted and not yet answered."""

    def __init__(self, max_traces: int, max_body_bytes: int) -> None:
        self._max_traces, self._max_body_bytes = max_traces, max_body_bytes
        self.traces = self._bytes = 0

    @contextmanager
    def reservation(self) -> Iterator["Reservation"]:
        reservation = Reservation(self)
        try:
            yield reservation
        finally:
            self.traces -= reservation.traces
            self._bytes -= reservation.bytes

    def take_bytes(self, reservation: "Reservation", count: int) -> None:
        self.check_size(reservation.bytes + count)
        if self._bytes + count > _BODIES_AT_ONCE * self._max_body_bytes:
            raise Refusal(429, "the queue is full; try again")
        reservation.bytes, self._bytes = reservation.bytes + count, self._bytes + count

    def check_size(self, count: int) -> None:
        if count > self._max_body_bytes:
            raise Refusal(413, f"the body is over the limit of {self._max_body_bytes:,} bytes")

    def check_count(self, count: int) -> None:
        if count > self._max_traces:
            raise Refusal(413, f"{count:,} traces are over the limit of {self._max_traces:,}")

    def take_traces(self, reservation: "Reservation", count: int) -> None:
        self.check_count(count)
        if self.traces + count > self._max_traces:
            raise Refusal(429, "the queue is full; try again")
        reservation.traces, self.traces = count, self.traces + count


@dataclass(slots=True)
class Reservation:
    capacity: Capacity
    traces: int = 0
    bytes: int = 0

    async def read(self, request: Request) -> bytearray:
        if (stated := request.headers.get("content-length", "")).isdecimal():
            self.capacity.check_size(int(stated[:19]))
        body = bytearray()
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                async for chunk in request.stream():
                    self.capacity.take_bytes(self, len(chunk))
                    body += chunk
        except TimeoutError:
            raise Refusal(408, f"the body took over {_SECONDS_FOR_A_BODY} s to arrive") from None
        except ClientDisconnect:
            raise Refusal(GONE, "the client left") from None
        return body

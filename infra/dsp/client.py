"""One request to a DSP, and what its failure means: try again, or stop."""

import asyncio
import json
import os
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from cvrflow.components.data.values import level
from cvrflow.components.errors import InputError, ServiceError
from cvrflow.infra.dsp.settings import DspSettings, Stream
from cvrflow.infra.progress import log

SIMULATED_HEADER = "X-Simulated"
NO_URL = "No DSP is named. Give --url, or set `url` under [dsp] in cvrflow.toml."
MAX_REPLY_BYTES = 64 * 2**20
_LONGEST_WAIT = 3600
_TOTALS = dict[str, dict[str, Any]]


class Fault(Exception):
    """A failure that may pass."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Reply:
    events: list[Any]
    cursor: str | None
    simulated: bool


class DspClient:
    """Use it with `async with`."""

    def __init__(self, dsp: DspSettings, token: str | None = None, folder: Path = Path()) -> None:
        if dsp.url is None:
            raise InputError(NO_URL)
        self.dsp, self.url = dsp, URL(dsp.url)
        self._headers = {"Accept": "application/json"} | _authorization(dsp, self.url, token)
        self._tls = _tls(folder / Path(dsp.ca_file).expanduser()) if dsp.ca_file else True
        self._has_totals, self._warned = bool(dsp.totals), False

    async def __aenter__(self) -> "DspClient":
        self._session = aiohttp.ClientSession(headers=self._headers, connector=aiohttp.TCPConnector(ssl=self._tls))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def path(self, stream: Stream) -> str:
        return (self.dsp.stream(stream).path or stream).lstrip("/")

    async def events(self, stream: Stream, cursor: str | None = None, attempt: int = 1) -> Reply:
        dsp, own = self.dsp, self.dsp.stream(stream)
        query = own.parameters | {dsp.limit_parameter: own.limit}
        if dsp.cursor and cursor is not None:
            query[dsp.cursor.parameter] = cursor
        # A DSP that is slow, and not stuck, gets more time.
        body, simulated = await self._get((self.url / self.path(stream)) % query, dsp.timeout * min(attempt, 6))
        try:
            # Unlike faster readers, this one takes NaN and broken text, which then cost one event and not the reply.
            reply = json.loads(body.decode("utf-8-sig", "surrogateescape"))
        except (ValueError, RecursionError):
            raise Fault("the reply is cut off, or not JSON") from None
        place = dsp.events if own.events is None else own.events
        events = value_at(reply, place)
        if not isinstance(events, list):
            keys = f" It has the keys {', '.join(map(ascii, list(reply)[:8]))}." if isinstance(reply, dict) else ""
            where = f'at "{place}"' if place else "as its whole body"
            raise Fault(f"the reply has no array {where}.{keys} Say where the events are with `events` under [dsp]")
        following = self._next_cursor(reply, events)
        if dsp.cursor and cursor is None and following is None and len(events) >= own.limit and not self._warned:
            self._warned = True
            log.warning("A full page of %s names no cursor, so it may never turn. Check `cursor` under [dsp].", stream)
        return Reply(events, following, simulated)

    async def totals(self, stream: Stream) -> dict[str, float] | None:
        """The stream's cumulative counters by traffic type, or None if they cannot be had now."""
        if not self._has_totals:
            return None
        try:
            body, _ = await self._get(self.url / self.dsp.totals.lstrip("/"), min(self.dsp.timeout, 2))
            totals = msgspec.json.decode(body, type=_TOTALS)
            counts = {level(traffic): counters[stream] for traffic, counters in totals.items()}
            return msgspec.convert(counts, dict[str, float], strict=False)
        except ServiceError:
            self._has_totals = False
        except (Fault, ValueError, KeyError, RecursionError):
            pass
        return None

    def _next_cursor(self, reply: Any, events: list[Any]) -> str | None:
        if not self.dsp.cursor:
            return None
        place = self.dsp.cursor.next or self.dsp.cursor.field or ""
        holders = [reply] if self.dsp.cursor.next else reversed(events)
        return next(filter(None, (level(value_at(holder, place)) for holder in holders)), None)

    async def _get(self, url: URL, silence: float) -> tuple[bytearray, bool]:
        timeout = aiohttp.ClientTimeout(total=12 * silence, sock_connect=silence, sock_read=silence)
        try:
            for _ in range(4):
                async with self._session.get(url, timeout=timeout, allow_redirects=False) as response:
                    if response.status not in (301, 302, 303, 307, 308):
                        self._check(response)
                        return await _read(response), SIMULATED_HEADER in response.headers
                    url = url.join(URL(response.headers.get("Location", "")))
                if (url.scheme, url.host, url.port) != (self.url.scheme, self.url.host, self.url.port):
                    break
        except aiohttp.ClientSSLError as error:
            raise ServiceError(
                f"The DSP at {self.url} failed the HTTPS check: {error.args[-1]}. "
                "If it uses a private CA, name that with `ca_file` under [dsp]."
            ) from None
        except TimeoutError:
            raise Fault("no answer in time") from None
        except aiohttp.ClientConnectorError as error:
            raise Fault(f"cannot connect ({error.os_error.strerror})") from None
        except (aiohttp.ClientError, OSError, asyncio.IncompleteReadError) as error:
            raise Fault(f"the connection broke ({type(error).__name__})") from None
        raise ServiceError(
            f"The DSP at {self.url} redirects to {url.with_user(None).with_query(None)}, which is not followed. "
            "If that is the right address, give it as the URL."
        )

    def _check(self, response: aiohttp.ClientResponse) -> None:
        status, asked = response.status, response.url.with_query(None)
        if status in (401, 403):
            source = f"the Prefect Secret {self.dsp.token_secret}" if self.dsp.token_secret else self.dsp.token_variable
            remedy = "Check the token in" if "Authorization" in self._headers else "It needs a token; put one in"
            raise ServiceError(f"The DSP refused access to {asked} (HTTP {status}). {remedy} {source}.")
        if status >= 500 or status in (408, 425, 429):
            raise Fault(f"HTTP {status}", _retry_after(response.headers.get("Retry-After", "")))
        if status >= 300:
            expired = ", or give --reset-cursor if the saved cursor has expired" if self.dsp.cursor else ""
            raise ServiceError(f"The DSP answered HTTP {status} to {asked}. Check the URL and [dsp]{expired}.")


def token_of(dsp: DspSettings) -> str | None:
    """The environment wins over a Prefect Secret."""
    if token := os.environ.get(dsp.token_variable):
        return token
    if not dsp.token_secret:
        return None
    from prefect.blocks.system import Secret

    try:
        secret: Any = Secret.load(dsp.token_secret)
    except ValueError:
        raise InputError(f'There is no Prefect Secret "{dsp.token_secret}". Create it under Blocks.') from None
    return str(secret.get())


def _authorization(dsp: DspSettings, url: URL, token: str | None) -> dict[str, str]:
    if not token:
        return {}
    if not token.strip().isprintable():
        raise InputError("The DSP's token holds a line break or another control character. Copy it again.")
    if url.scheme == "http" and not _is_loopback(url.host or "") and not dsp.token_over_http:
        raise InputError(
            f"The token would travel unencrypted to {url.host}. Use https, or set `token_over_http = true` under [dsp]."
        )
    return {"Authorization": f"Bearer {token.strip()}"}


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _tls(ca_file: Path) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"`ca_file` must name a PEM certificate, but {ca_file} gives: {error.strerror}.") from None


async def _read(response: aiohttp.ClientResponse) -> bytearray:
    body = bytearray(b"[]" if response.status == 204 else b"")
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise ServiceError(f"A reply of the DSP is over {MAX_REPLY_BYTES >> 20} MB. Lower the stream's `limit`.")
    return body


def _retry_after(header: str) -> float:
    """
    >>> _retry_after("2"), _retry_after("Wed, 21 Oct 2015 07:28:00 GMT"), _retry_after("")
    (2.0, 0, 0)
    """
    for read in (float, lambda date: parsedate_to_datetime(date).timestamp() - time.time()):
        with suppress(ValueError):
            return min(max(0, read(header)), _LONGEST_WAIT)
    return 0


def value_at(value: Any, place: str) -> Any:
    """
    >>> value_at({"data": {"items": [1]}}, "data.items")
    [1]
    """
    for key in filter(None, place.split(".")):
        value = value.get(key) if isinstance(value, dict) else None
    return value

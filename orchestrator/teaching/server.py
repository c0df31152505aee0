"""Serves the page on loopback, and the desk on a private socket. Both run in one thread."""

import asyncio
import queue
import secrets
import signal
import socket
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import zmq
import zmq.asyncio
from aiohttp import WSMsgType, web

from ...agents.teachers.person import Moment
from ...protocol.errors import BadInput
from .lesson import Lesson, Order, Setting

HOST = "127.0.0.1"
REPLACED = 4000  # the code with which a tab is told that another has taken over
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Server:
    def __init__(self, setting: Setting, about: dict[str, Any], report: Path, port: int) -> None:
        """`about` is what the page is told once."""
        self.about, self.report, self.token = about, report, secrets.token_urlsafe(24)
        try:
            self.listener = socket.create_server((HOST, port))
        except OSError as error:
            raise BadInput(f"cannot listen on {HOST}:{port}: {error.strerror}") from None
        port = self.listener.getsockname()[1]
        self.hosts = {f"{HOST}:{port}", f"localhost:{port}"}
        self.address = f"http://{HOST}:{port}/?token={self.token}"
        self.loop, self.stale, self.stopped = (
            asyncio.new_event_loop(),
            asyncio.Event(),
            asyncio.Event(),
        )
        self.lesson = Lesson(setting, lambda: self.stale.set())
        self.tab: web.WebSocketResponse | None = None  # only the latest may give orders
        self.choices: queue.SimpleQueue[str] = queue.SimpleQueue()  # after a session: next or quit
        self.failure: BaseException | None = None
        self.desk = ""

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.listener, tempfile.TemporaryDirectory(prefix="tutelage-", dir="/tmp") as folder:
            self.desk = f"ipc://{folder}/desk"
            thread = threading.Thread(target=self.loop.run_until_complete, args=[self._serve()])
            thread.daemon = True
            thread.start()
            try:
                yield
            except KeyboardInterrupt:
                if self.failure:
                    raise self.failure from None
                raise
            finally:
                self.call(self.stopped.set)
                thread.join(3)

    def call(self, function: Callable[..., object], *arguments: object) -> None:
        """From another thread."""
        self.loop.call_soon_threadsafe(function, *arguments)

    def next_choice(self) -> str:
        """In short waits, since the signal handler of polars lets no Ctrl-C end an endless one."""
        while True:
            with suppress(queue.Empty):
                return self.choices.get(timeout=1)

    async def _serve(self) -> None:
        application = web.Application(middlewares=[self._guard])
        application.router.add_get("/", self._page)
        application.router.add_get("/socket", self._socket)
        application.router.add_get("/report", self._report)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        await web.SockSite(runner, self.listener).start()
        desk = asyncio.create_task(self._answer_teacher())
        await self.stopped.wait()
        desk.cancel()
        await asyncio.wait([desk])
        await runner.cleanup()

    async def _answer_teacher(self) -> None:
        with zmq.asyncio.Context() as context, context.socket(zmq.REP) as desk:
            try:
                desk.linger = 0
                desk.bind(self.desk)
                while True:
                    moment = msgspec.msgpack.decode(await desk.recv(), type=Moment)
                    await desk.send(msgspec.msgpack.encode(await self.lesson.answer(moment)))
            except Exception as error:  # such as a full disk; the run would otherwise wait for ever
                self.failure = error
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Another site's page can reach loopback too, by its own name or by ours."""
        origin, token = request.headers.get("Origin"), request.query.get("token", "")
        ours = request.host in self.hosts and origin in (None, f"http://{request.host}")
        if not (
            ours and secrets.compare_digest(token.encode(errors="replace"), self.token.encode())
        ):
            raise web.HTTPForbidden(text="Open the address that `tutelage teach` has printed.")
        return await handler(request)

    async def _page(self, _: web.Request) -> web.Response:
        nonce = secrets.token_urlsafe(16)
        page = _TEMPLATES.get_template("page.html").render(about=self.about, nonce=nonce)
        sockets = " ".join(f"ws://{host}" for host in self.hosts)
        own = f"'nonce-{nonce}'"
        return _html(page, f"script-src {own}; style-src {own}; connect-src {sockets}")

    async def _report(self, _: web.Request) -> web.Response:
        if not self.report.exists():
            raise web.HTTPNotFound(text="The report is written when the first session has ended.")
        return _html(self.report.read_text("utf-8"), "style-src 'unsafe-inline'")

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        tab = web.WebSocketResponse(max_msg_size=4096, compress=False, timeout=1)
        await tab.prepare(request)
        earlier, self.tab, self.stale = self.tab, tab, asyncio.Event()
        self.lesson.orders.put_nowait(Order("pause"))
        sender = asyncio.create_task(self._send_views(tab, self.stale))
        try:
            if earlier is not None:
                await earlier.close(code=REPLACED)
            async for message in tab:
                if tab is self.tab and message.type == WSMsgType.TEXT:
                    with suppress(msgspec.DecodeError):
                        self._take(msgspec.json.decode(message.data, type=Order))
        finally:
            sender.cancel()
            if tab is self.tab:
                self.tab = None
                self.lesson.orders.put_nowait(Order("pause"))
        return tab

    def _take(self, order: Order) -> None:
        if order.do not in ("next", "quit"):
            self.lesson.orders.put_nowait(order)
        elif self.lesson.phase == "over":
            self.choices.put(order.do)
            if order.do == "next":
                self.lesson.prepare()

    async def _send_views(self, tab: web.WebSocketResponse, stale: asyncio.Event) -> None:
        """Always the latest, and of that only what has changed."""
        sent: dict[str, bytes] = {}
        with suppress(ConnectionError):
            while True:
                stale.clear()
                now = {key: msgspec.json.encode(own) for key, own in self.lesson.shown().items()}
                changes = {
                    key: msgspec.Raw(own) for key, own in now.items() if sent.get(key) != own
                }
                sent = now
                await tab.send_str(msgspec.json.encode(changes).decode())
                await stale.wait()


def _html(page: str, allowed: str) -> web.Response:
    policy = f"default-src 'none'; img-src data:; frame-ancestors 'none'; {allowed}"
    headers = {"Content-Security-Policy": policy, "Referrer-Policy": "no-referrer"}
    return web.Response(
        text=page, content_type="text/html", headers=headers | {"Cache-Control": "no-store"}
    )

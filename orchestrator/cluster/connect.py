"""How a run reaches a Dask cluster. Dask is imported only then, since it is an optional extra."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.util import find_spec
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ...protocol.errors import BadInput, Fault

if TYPE_CHECKING:
    from distributed import Client

    from ..execution.engine import Engine
    from ..execution.trio import LaunchOptions
    from ..experiment.experiment import Experiment
    from ..progress import ProgressBar

WAIT, MAX_WAIT = 600.0, 30 * 86_400  # seconds; longer than Dask takes to drop a frozen worker
CONNECTING = 10.0  # seconds

TlsPath = str | PathLike[str] | None
Tls = tuple[TlsPath, TlsPath, TlsPath]
"""The CA's file, a certificate, and its key unless that is in the certificate's file."""


class Cluster(NamedTuple):
    client: Client | None
    address: str
    tls: Tls | None
    wait: float

    @classmethod
    def chosen(
        cls, client: Client | None, address: str | None, tls: Tls | None, wait: float
    ) -> Self | None:
        """The cluster that these options name, if any."""
        if not 0 < wait <= MAX_WAIT:
            raise BadInput(f"wait = {wait!r}: expected seconds, above 0 and at most {MAX_WAIT:,}")
        if tls and address is None:
            raise BadInput("TLS files are for reaching a scheduler: give its address too")
        if client is None and address is None:
            return None
        if client is not None and address is not None:
            raise BadInput("give a Dask client or a scheduler's address, not both")
        if client is None and not (isinstance(address, str) and address.strip()):
            raise BadInput(f"scheduler = {address!r}: expected an address, as in tls://host:8786")
        if not find_spec("distributed"):
            raise BadInput("a run on a cluster needs Dask: install Tutelage's `cluster` extra")
        return cls(client, (address or "").strip(), tls, wait)

    @contextmanager
    def engine(
        self,
        experiment: Experiment,
        launch: LaunchOptions,
        workers: int | None,
        progress: ProgressBar,
    ) -> Iterator[Engine]:
        from .engine import ClusterEngine
        from .preflight import Requirements

        with ExitStack() as stack:
            client = stack.enter_context(self._connect()) if self.client is None else self.client
            engine = stack.enter_context(closing(ClusterEngine(client, self.wait, progress)))
            engine.open(launch, Requirements.of(experiment), workers or 1)
            yield engine

    @contextmanager
    def _connect(self) -> Iterator[Client]:
        from distributed import Client

        options = {"security": self._security(), "timeout": min(self.wait, CONNECTING)}
        with _quiet("distributed"), _quiet("distributed.client"):
            try:
                client: Any = Client(self.address, set_as_default=False, **options)  # type: ignore[no-untyped-call]
            except (ValueError, TypeError, RuntimeError) as error:
                raise BadInput(f"scheduler = {self.address!r}: {error}") from None
            except OSError as error:
                raise Fault(
                    f"cannot reach the scheduler at {self.address}: {error.__cause__ or error}"
                ) from None
            try:
                yield client
            finally:
                with suppress(OSError):  # the scheduler may be frozen
                    client.close(timeout=2)

    def _security(self) -> Any:
        """From the files given, or else from Dask's own configuration."""
        from distributed import Security

        files = {}
        if self.tls:
            ca, cert, key = (file and fspath(file) for file in self.tls)
            if not (ca and cert):
                raise BadInput("TLS needs both --tls-ca-file and --tls-cert")
            for file in (ca, cert, key or cert):
                if not Path(file).is_file():
                    raise BadInput(f"cannot read {file}: no such file")
            files = {"tls_ca_file": ca, "tls_client_cert": cert, "tls_client_key": key}
        security: Any = Security(**files)  # type: ignore[no-untyped-call]
        try:
            context = security.get_connection_args("client")["ssl_context"]
        except OSError as error:
            raise BadInput(
                f"the TLS files are not a CA, a certificate and its key: {error}"
            ) from None
        if self.address.startswith("tls://") and context is None:
            raise BadInput(f"{self.address} needs --tls-ca-file, --tls-cert and --tls-key")
        if self.address.startswith("tcp://") and self.tls:
            raise BadInput(f"{self.address} is not encrypted: with TLS files, use tls://")
        return security


@contextmanager
def _quiet(logger: str) -> Iterator[None]:
    """Dask logs tracebacks for faults that we report in one line."""
    log = logging.getLogger(logger)
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        log.setLevel(level)

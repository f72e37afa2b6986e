"""The fabrics that tests run on, and what a process needs in order to use each."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from .cache import from_conda_forge, libfabric_2
from .process import Process

# The fake device at its most awkward: reads and writes are reordered, delayed and split, and reads
# sometimes fail. A write that fails closes its clients, so only tests that expect that ask for it.
_FAULTS = {"FAIL_RATE": "0.001", "DELAY_US": "50", "MAX_READ": str(1 << 20)}


def _libfabric(version: str) -> Path:
    if version == "latest":
        return libfabric_2()
    folder = from_conda_forge(f"libfabric-{version}", f"libfabric={version}")
    return folder / "lib/libfabric.so.1"


@dataclass(frozen=True)
class Fabric:
    name: str  # as INFO reports it
    flag: str  # as --fabric takes it
    fake: bool = False
    # Whether a read completes while the server's process is stopped.
    passive: bool = True
    # STELE_FAKE_EFA_* settings, without the prefix. Vary them with dataclasses.replace().
    device: dict[str, str] = field(default_factory=dict)
    # The libfabric of conda-forge's to preload with the fake device: "latest", or such as "2.4".
    libfabric: str | None = None
    # Whether commands and replication go over it too.
    writes: bool = False

    @property
    def fails_reads(self) -> bool:
        return float(self.device.get("FAIL_RATE", 0)) > 0

    @property
    def writes_flag(self) -> str | None:
        """For --fabric-writes, where the default is not what is wanted."""
        return "yes" if self.writes and self.name != "local" else None

    def environment(self, build_dir: Path, seed: int) -> dict[str, str]:
        if not self.fake:
            return {}
        preload = [build_dir / "lib/libstele-fake-efa.so"]
        assert preload[0].exists(), f"{preload[0]} is not built"
        if self.libfabric:
            preload.append(_libfabric(self.libfabric))
        # A libfabric that has efa-direct would take it on a device that can also write.
        caps = "read-only" if self.name == "efa" else "full"
        settings = {"SEED": str(seed), "CAPS": caps, **self.device}
        return {"LD_PRELOAD": ":".join(map(str, preload)),
                **{f"STELE_FAKE_EFA_{name}": value for name, value in settings.items()}}


NONE = Fabric("none", "none")
LOCAL = Fabric("local", "local", writes=True)

FABRICS = {fabric.name: fabric for fabric in [
    LOCAL,
    Fabric("shm", "shm"),
    Fabric("tcp", "tcp", passive=False, writes=True),
    Fabric("efa", "efa", fake=True, device=_FAULTS),
    Fabric("srd", "srd", fake=True, device=_FAULTS, writes=True),
    Fabric("efa-direct", "efa", fake=True, device=_FAULTS, libfabric="latest", writes=True),
    Fabric("verbs", "verbs", writes=True),
]}

# verbs needs a device, real or Soft-RoCE.
DEFAULT_FABRICS = [name for name in FABRICS if name != "verbs"]


def device(fabric: Fabric, folder: Path, flag: str | None = None, **settings: object) -> Fabric:
    """The fabric on a device that keeps counters, and has no faults but those asked for."""
    chosen: dict[str, object] = {"STATS": folder / "counters.%p", **settings}
    return replace(fabric, flag=flag or fabric.flag, writes=False,
                   device={name: str(value) for name, value in chosen.items()})


def writing_device(fabric: Fabric, folder: Path, flag: str | None = None,
                   **settings: object) -> Fabric:
    """The same, with --fabric-writes yes."""
    return replace(device(fabric, folder, flag, **settings), writes=True)


def counters(process: Process) -> dict[str, int]:
    """What a device() has seen of this process."""
    path = Path(process.env["STELE_FAKE_EFA_STATS"].replace("%p", str(process.pid)))
    return {name: int(value) for name, value in map(str.split, path.read_text().splitlines())}

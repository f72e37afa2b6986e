"""The figures that a sample may hold, and how each is written."""

import math
from typing import NamedTuple


def three_digits(value: float) -> str:
    """Three significant digits, and never an exponent."""
    if value == 0:
        return "0"
    places = 2 - math.floor(math.log10(abs(value)))
    return f"{round(value, places):,.{max(places, 0)}f}"


class Metric(NamedTuple):
    heading: str
    is_share: bool = False
    is_count: bool = False
    worst_counts: bool = False  # it is promised of every round, so a median would hide a breach

    def show(self, value: float) -> str:
        if self.is_count:
            return f"{value:,.0f}"
        if not self.is_share:
            return three_digits(value)
        return f"{value:.2%}" if 0 < value < 0.02 else f"{value:.1%}"


METRICS = {
    "rate": Metric("requests/s"),
    "p50_us": Metric("p50 µs"),
    "p99_us": Metric("p99 µs"),
    "p999_us": Metric("p99.9 µs"),
    "proxy_cpu_us": Metric("proxy CPU µs"),
    "server_cpu_us": Metric("server CPU µs"),
    "cpu_us": Metric("total CPU µs"),
    "client_cpu_us": Metric("client CPU µs"),
    "both_cpu_us": Metric("both sides' CPU µs"),
    "both_busy": Metric("both sides' share of a core", is_share=True),
    "ring_share": Metric("bytes on rings", is_share=True),
    "linked_clients": Metric("clients with rings"),
    "client_busy": Metric("client busy", is_share=True),
    "one_sided": Metric("one-sided", is_share=True),
    "hit_ratio": Metric("hit ratio", is_share=True),
    "background_rate": Metric("background requests/s"),
    "compacted_mb": Metric("compacted MB"),
    "overhead_bytes": Metric("overhead B/key"),
    "growth_bytes": Metric("less the empty server"),
    "entry_bytes": Metric("B/entry"),
    "save_seconds": Metric("seconds to save"),
    "load_seconds": Metric("seconds to load"),
    "cpu_seconds": Metric("total CPU seconds"),
    "file_mb": Metric("file MB"),
    "extra_mb": Metric("extra MB"),
    "resume_seconds": Metric("seconds until writes resume", worst_counts=True),
    "pause_ms": Metric("longest pause ms", worst_counts=True),
    "lost": Metric("writes lost", is_count=True, worst_counts=True),
    "errors": Metric("client errors", is_count=True, worst_counts=True),
    "acknowledged": Metric("writes acknowledged", is_count=True),
    "change_seconds": Metric("seconds in all"),
    "fill_seconds": Metric("seconds to fill"),
    "reads_per_get": Metric("fabric reads/GET"),
    "doorbells_per_batch": Metric("doorbells/batch"),
    "write_doorbells_per_batch": Metric("write doorbells/batch"),
    "tcp_bytes": Metric("TCP bytes", is_count=True),
    "bytes_per_get": Metric("fabric bytes/GET"),
}

"""Random values that take more than a word or a number to make."""

import random
import struct

_MAX_LATITUDE = 85.05112878
# Ordinary places, the date line from both sides, the middle of the map, and far north and south.
_CLUSTERS = [(13.4, 38.1), (13.4, 38.1), (180.0, -20.0), (-180.0, -20.0), (0.0, 0.0), (25.0, 70.0),
             (170.0, _MAX_LATITUDE), (-60.0, -84.0)]
_REGISTERS = 16384


def point(choose: random.Random) -> list[bytes]:
    """Many are close together or the same, and some lie exactly on an edge of the map."""
    spread = choose.choice([0, 1e-5, 1e-3, 1e-3, 0.1, 0.1, 3, 60])
    return [b"%r" % max(-limit, min(limit, choose.gauss(middle, spread)))
            for middle, limit in zip(choose.choice(_CLUSTERS), (180.0, _MAX_LATITUDE))]


def bit_field(choose: random.Random) -> tuple[list[bytes], bytes]:
    """A type and an offset, and a value that is often at a limit of that type or of 64 bits."""
    width = choose.choice([1, 2, 7, 8, 9, 31, 32, 62, 63, 64, choose.randint(1, 64)])
    offset = choose.choice([b"%d" % choose.randint(0, 100), b"#%d" % choose.randint(0, 2), b"0"])
    size = choose.choice([0, 2**width, 2**(width - 1), 2**63, choose.getrandbits(width)])
    value = choose.choice([1, -1]) * size + choose.randint(-2, 2)
    return ([b"%s%d" % (choose.choice([b"i", b"u"]), width), offset],
            b"%d" % max(-2**63, min(2**63 - 1, value)))


def _sparse_runs(choose: random.Random, registers: int) -> bytes:
    """Equal runs are left side by side, for an edit to join."""
    longest_gap = choose.choice([2, 64, 64, 300, _REGISTERS])
    runs = bytearray()
    while registers > 0:
        value = choose.choice([0, 0, 0, 1, 1, 1, 2, 32])
        length = min(registers, choose.randint(1, 4 if value else longest_gap))
        if value:
            runs.append(0x80 | (value - 1) << 2 | length - 1)
        else:
            runs += struct.pack(">H", 0x4000 | length - 1) if length > 64 else bytes([length - 1])
        registers -= length
    return bytes(runs)


def sketch(choose: random.Random) -> bytes:
    """A HyperLogLog that no PFADD made. About half of them are damaged."""
    estimate = choose.choice([2**63, 2**63, 2**63 + 5, 7])
    form = choose.choice([0, 1, 1, 1])
    if form == 1:
        body = _sparse_runs(choose, _REGISTERS + choose.choice([0, 0, 0, 0, 1, -1, 900, -9000]))
    else:
        # The masks make the registers small, or leave them larger than any element could.
        mask = choose.choice([b"\xc3\x30\x0c", b"\xff\xff\xff"]) * (_REGISTERS // 4)
        body = bytes(a & b for a, b in zip(choose.randbytes(len(mask)), mask))
        body = choose.choice([body, body, body, mask, body[1:], body + b"\0"])
    whole = struct.pack("<4sB3sQ", b"HYLL", form, choose.randbytes(3), estimate) + body
    return choose.choice([whole] * 12 + [whole[:15], whole[:16], b"h" + whole[1:],
                                         b"HYLL\2" + whole[5:]])

"""A picture as a data URI."""

import base64
import struct
import zlib

from migrate.harness.results import Picture


def data_uri(picture: Picture) -> str:
    """Encode an RGB picture as a PNG, and return it as a data URI."""
    stride = 3 * picture.width
    # Each row starts with its filter, here none.
    rows = b"".join(b"\0" + picture.pixels[at : at + stride] for at in range(0, len(picture.pixels), stride))
    header = struct.pack(">IIBBBBB", picture.width, picture.height, 8, 2, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    body = b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + body).decode()

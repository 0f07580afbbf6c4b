"""Check the counts that a VTK file declares, since VTK sets memory aside for them unseen."""

import math
import re

from register.io.guards import MOST_BYTES, check_bytes, check_claim, check_points

_SECTION = re.compile(
    rb"\n[ \t]*(points|vertices|lines|polygons|triangle_strips|cells|cell_types|point_data"
    rb"|cell_data|dimensions|[xyz]_coordinates|(?:field|lookup_table) \S+|scalars \S+ \w+)"
    rb"((?:[ \t]+\d{1,30}){1,3})",
    re.IGNORECASE,
)
_ARRAY = re.compile(
    rb"\n[^\s\d.-]\S{0,255} (\d{1,30}) (\d{1,30}) "
    rb"(?:bit|char|short|int|long|float|double|string|variant|unsigned_|signed_|utf8|vtk)",
    re.IGNORECASE,
)
_XML_COUNT = re.compile(rb"NumberOf(\w+)\s*=\s*[\"']\s*\+?(\d{1,30})")
_BEST_COMPRESSION = 1000


def check_legacy(content: bytes) -> None:
    most = 8 * len(content)  # values, if each is a bit
    after_title = content.find(b"\n", content.find(b"\n") + 1)
    for name, text in _SECTION.findall(content, after_title):
        counts = list(map(int, text.split()))
        if name.lower() == b"points":
            check_points(counts[0])
        count = math.prod(counts) if name.lower() == b"dimensions" else max(counts)
        check_claim(count, name.split()[0].decode().lower(), most)
    for components, rows in _ARRAY.findall(content, after_title):
        check_claim(int(components) * int(rows), "values", most)


def check_xml(content: bytes) -> None:
    header = content.partition(b"<AppendedData")[0]
    most = len(content) * (_BEST_COMPRESSION if b"compressor" in header[:1024] else 8)
    counts: dict[bytes, list[int]] = {}
    for name, count in _XML_COUNT.findall(header):
        counts.setdefault(name, []).append(int(count))
    components = counts.pop(b"Components", [])
    check_points(sum(counts.get(b"Points", [])))
    for name, pieces in counts.items():
        check_claim(sum(pieces), name.decode().lower(), min(most, MOST_BYTES // 32))
    values = sum(counts.get(b"Points", [])) * max(components, default=1)
    check_bytes(values)
    check_claim(values, "values", most)

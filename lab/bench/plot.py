"""Draw the queries answered during a switch, a panel for each way of switching."""

from collections import Counter

from lab.queries import Load

_SLOT = 0.2  # seconds
_LEFT, _WIDTH, _HEIGHT, _PANEL = 60, 640, 110, 175


def _panel(title: str, load: Load, span: float) -> list[str]:
    def x(seconds: float) -> str:
        return f"{_LEFT + seconds / span * _WIDTH:.0f}"

    def y(rate: float) -> int:
        return round(35 + _HEIGHT * (1 - rate / load.rate))

    start = load.queries[0].sent
    sent = Counter(int((query.sent - start) / _SLOT) for query in load.queries)
    lost = Counter(int((query.sent - start) / _SLOT) for query in load.lost)
    counts = f"{len(load.queries) - len(load.lost):,} answered, {len(load.lost):,} lost"
    parts = [f'<text x="{_LEFT}" y="20" font-weight="bold">{title}: {counts}</text>']
    for colour, counted in (("#d55e00", sent), ("#56b4e9", sent - lost)):
        steps = "".join(
            f"V{y(counted[slot] / _SLOT)}H{x((slot + 1) * _SLOT)}" for slot in range(max(sent))
        )
        parts.append(f'<path d="M{x(0)} {y(0)}{steps}V{y(0)}Z" fill="{colour}"/>')
    parts.append(f'<path d="M{x(0)} {y(load.rate)}V{y(0)}H{x(span)}" fill="none" stroke="#555"/>')
    for rate in (0, load.rate // 2, load.rate):
        parts.append(f'<text x="{_LEFT - 6}" y="{y(rate) + 4}" text-anchor="end">{rate:,}</text>')
    for second in range(0, int(span) + 1, 2):
        parts.append(f'<text x="{x(second)}" y="{y(0) + 16}" text-anchor="middle">{second}</text>')
    return parts


def draw(loads: dict[str, Load]) -> str:
    span = max(load.queries[-1].sent - load.queries[0].sent for load in loads.values())
    height = len(loads) * _PANEL + 20
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {height}" font-size="13"'
        ' font-family="sans-serif">',
        f'<rect width="720" height="{height}" fill="white"/>',
    ]
    for number, (title, load) in enumerate(loads.items()):
        parts += [f'<g transform="translate(0 {number * _PANEL})">', *_panel(title, load, span)]
        parts.append("</g>")
    legend = "Queries a second, answered (blue) and lost (orange), by the second they were sent"
    return "\n".join([*parts, f'<text x="{_LEFT}" y="{height - 8}">{legend}</text>', "</svg>\n"])

"""Draw the queries answered during a switch, a panel for each way of switching."""

from collections import Counter

from lab.queries import Query

Timed = list[tuple[float, Query]]  # seconds since the switch began
_SLOT = 0.2  # seconds
_LEFT, _WIDTH, _HEIGHT, _PANEL = 60, 640, 100, 180


def _panel(title: str, queries: Timed, rate: int, span: tuple[int, int]) -> list[str]:
    first, last = span

    def x(seconds: float) -> int:
        return round(_LEFT + (seconds - first) / (last - first) * _WIDTH)

    def y(per_second: float) -> int:
        return round(45 + _HEIGHT * (1 - per_second / rate))

    sent = Counter(int((at - first) / _SLOT) for at, _ in queries)
    lost = Counter(int((at - first) / _SLOT) for at, query in queries if query.is_lost)
    counts = f"{sent.total() - lost.total():,} answered, {lost.total():,} lost"
    parts = [f'<text x="{_LEFT}" y="22" font-weight="bold">{title}: {counts}</text>']
    for colour, counted in (("#d55e00", sent), ("#56b4e9", sent - lost)):
        steps = "".join(
            f"V{y(counted[slot] / _SLOT)}H{x(first + (slot + 1) * _SLOT)}"
            for slot in range(max(sent) + 1)
        )
        parts.append(f'<path d="M{x(first)} {y(0)}{steps}V{y(0)}Z" fill="{colour}"/>')
    parts.append(f'<path d="M{x(first)} {y(rate)}V{y(0)}H{x(last)}" fill="none" stroke="#555"/>')
    for mark in (0, rate // 2, rate):
        parts.append(f'<text x="{_LEFT - 6}" y="{y(mark) + 4}" text-anchor="end">{mark:,}</text>')
    for second in range(0, last + 1, 2):
        parts.append(
            f'<text x="{x(second)}" y="{y(0) + 16}" text-anchor="middle">{second} s</text>'
        )
    return parts


def draw(panels: dict[str, Timed], rate: int, span: tuple[int, int]) -> str:
    height = len(panels) * _PANEL + 20
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {height}" font-size="13"'
        ' font-family="sans-serif">',
        f'<rect width="720" height="{height}" fill="white"/>',
    ]
    for number, (title, queries) in enumerate(panels.items()):
        parts.append(f'<g transform="translate(0 {number * _PANEL})">')
        parts += [*_panel(title, queries, rate, span), "</g>"]
    legend = "Queries a second, answered (blue) and lost (orange). The switch begins at 0 s."
    return "\n".join([*parts, f'<text x="{_LEFT}" y="{height - 8}">{legend}</text>', "</svg>\n"])

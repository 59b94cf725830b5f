"""The race as a picture: for each workload, a bar for each contender's CPU per event."""

from collections.abc import Mapping

WIDTH, LABELS, BARS, LINE = 720, 250, 330, 19
STYLE = """<style>
text { font: 13px system-ui, sans-serif; fill: #24292f } .title { font-weight: 600 }
rect { fill: #afb8c1 } .ours { fill: #0969da }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } rect { fill: #57606a } .ours { fill: #4493f8 } }
</style>"""


def svg(cpu_ns: Mapping[str, Mapping[str, float]], ours: str) -> str:
    """Each workload has its own scale."""
    parts, y = ['<text class="title" y="14">CPU per event, in ns (shorter is better)</text>'], 2 * LINE
    for workload, costs in cpu_ns.items():
        parts.append(f'<text class="title" y="{y + 12}">{workload}</text>')
        for name, cost in sorted(costs.items(), key=lambda item: item[1]):
            length = BARS * cost / max(costs.values())
            kind, ratio = (' class="ours"', "") if name == ours else ("", f" ({cost / costs[ours]:.1f}x)")
            parts += [
                f'<text x="{LABELS - 8}" y="{y + 12}" text-anchor="end">{name}</text>',
                f'<rect{kind} x="{LABELS}" y="{y}" width="{length:.0f}" height="{LINE - 4}" rx="2"/>',
                f'<text x="{LABELS + length + 6:.0f}" y="{y + 12}">{cost:,.0f}{ratio}</text>',
            ]
            y += LINE
        y += LINE
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y - LINE}">'
    return "\n".join([opening, STYLE, *parts, "</svg>\n"])

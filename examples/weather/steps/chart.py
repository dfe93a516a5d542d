"""Draws every month in out/summary as out/chart.html, a page that needs no other file."""

import calendar
import csv
import math
from collections import namedtuple
from pathlib import Path

Month = namedtuple("Month", "year number days high low rain wet_days")

WIDTH, HEIGHT = 960, 220
LEFT, TOP, BOTTOM = 64, 12, 42

STYLE = """
:root { color-scheme: light dark; --page: #fcfbf8; --ink: #20262e; --soft: #626b77; --rule: #e4e2dc;
        --high: #c8502a; --low: #25808f; --rain: #3d72b4 }
@media (prefers-color-scheme: dark) {
  :root { --page: #15181d; --ink: #e9ebee; --soft: #9aa3af; --rule: #2c313a;
          --high: #f08c63; --low: #5cc0cf; --rain: #6b9fe0 } }
body { max-width: 960px; margin: 36px auto; padding: 0 20px; background: var(--page); color: var(--ink);
       font: 15px/1.5 system-ui, sans-serif }
h1 { margin: 0; font-size: 28px } h2 { margin: 24px 0 4px; font-size: 16px }
p, dt { margin: 0; color: var(--soft) } footer { margin-top: 16px; font-size: 13px; color: var(--soft) }
dl { display: flex; flex-wrap: wrap; gap: 12px 56px; margin: 20px 0 0 }
dd { margin: 0; font-size: 24px; font-weight: 600 }
figure { margin: 0; overflow-x: auto } svg { display: block; min-width: 640px }
text { fill: var(--soft); font-size: 12px } .year { fill: var(--ink); font-weight: 600 }
line { stroke: var(--rule) } polyline { fill: none; stroke: currentColor; stroke-width: 2 }
circle, .rain { fill: currentColor } polygon { fill: var(--high); opacity: .1 }
.high { color: var(--high) } .low { color: var(--low) } .rain { color: var(--rain) }
.month { fill: var(--ink); opacity: 0 } .month:hover { opacity: .08 }
"""


def read_month(path):
    (row,) = csv.DictReader(path.read_text().splitlines())
    year, number = map(int, row["month"].split("-"))
    figures = (float(row[column]) for column in ("mean_high_c", "mean_low_c", "rain_mm"))
    return Month(year, number, int(row["days"]), *figures, int(row["wet_days"]))


def name(month):
    return f"{calendar.month_name[month.number]} {month.year}"


class Panel:
    """Whole years across, and round numbers that hold `values` and zero upward."""

    def __init__(self, months, values, unit):
        self.months, self.unit = months, unit
        self.years = range(months[0].year, months[-1].year + 1)
        self.slot = (WIDTH - LEFT) / (12 * len(self.years))
        low, high = min(0, *values), max(1, *values)
        steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
        step = next(step for step in steps if step * 7 >= high - low)
        self.ticks = range(math.floor(low / step) * step, math.ceil(high / step) * step + 1, step)

    def x(self, year, number):
        """The middle of a month."""
        return round(LEFT + ((year - self.years[0]) * 12 + number - 0.5) * self.slot, 1)

    def y(self, value):
        share = (self.ticks[-1] - value) / (self.ticks[-1] - self.ticks[0])
        return round(TOP + share * (HEIGHT - TOP - BOTTOM), 1)

    def bar(self, style, month, value, width, title=""):
        left, top = self.x(month.year, month.number) - width / 2, self.y(value)
        box = f'x="{left:.1f}" y="{top}" width="{width:.1f}" height="{self.y(self.ticks[0]) - top:.1f}"'
        return f'<rect class="{style}" {box} rx="2">{title and f"<title>{title}</title>"}</rect>'

    def axes(self):
        for tick in self.ticks:
            y = self.y(tick)
            yield f'<line x1="{LEFT}" x2="{WIDTH}" y1="{y}" y2="{y}"/>'
            yield f'<text x="{LEFT - 6}" y="{y + 4}" text-anchor="end">{tick}{self.unit}</text>'
        for year in self.years:
            edge = self.x(year, 0.5)
            yield f'<line x1="{edge}" x2="{edge}" y1="{TOP}" y2="{HEIGHT}"/>'
            yield f'<text class="year" x="{edge + 5}" y="{HEIGHT - 4}">{year}</text>'
            for number in range(1, 13):
                at = f'x="{self.x(year, number)}" y="{HEIGHT - BOTTOM + 17}"'
                yield f'<text {at} text-anchor="middle">{calendar.month_name[number][0]}</text>'

    def draw(self, label, marks, tooltip):
        hovers = [
            self.bar("month", month, self.ticks[-1], self.slot, f"{name(month)}: {tooltip(month)}")
            for month in self.months
        ]
        body = "\n".join([*self.axes(), *marks, *hovers])
        svg = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{label}">\n{body}\n</svg>'
        return f"<figure>{svg}</figure>"


def path(points):
    return " ".join(f"{x},{y}" for x, y in points)


def temperature_chart(months):
    panel = Panel(months, [value for m in months for value in (m.low, m.high)], " °C")
    highs = [(panel.x(m.year, m.number), panel.y(m.high)) for m in months]
    lows = [(panel.x(m.year, m.number), panel.y(m.low)) for m in months]
    marks = [f'<polygon points="{path(highs + lows[::-1])}"/>']
    for style, points in (("high", highs), ("low", lows)):
        marks.append(f'<polyline class="{style}" points="{path(points)}"/>')
        marks += [f'<circle class="{style}" cx="{x}" cy="{y}" r="2.5"/>' for x, y in points]
    return panel.draw("Temperature by month", marks, lambda m: f"{m.low:.1f} to {m.high:.1f} °C")


def rain_chart(months):
    panel = Panel(months, [m.rain for m in months], " mm")
    marks = [panel.bar("rain", m, m.rain, panel.slot * 0.7) for m in months]
    return panel.draw("Precipitation by month", marks, lambda m: f"{m.rain} mm, wet days: {m.wet_days}")


def page(months):
    warmest = max(months, key=lambda m: m.high)
    coldest = min(months, key=lambda m: m.low)
    wettest = max(months, key=lambda m: m.rain)
    days, wet_days = sum(m.days for m in months), sum(m.wet_days for m in months)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Seattle weather</title>
<style>{STYLE}</style>
<h1>Seattle weather</h1>
<p>{name(months[0])} to {name(months[-1])}: {days:,} days, {wet_days:,} of them wet</p>
<dl>
<div><dt>Warmest days: {name(warmest)}</dt><dd class="high">{warmest.high:.1f} °C</dd></div>
<div><dt>Coldest nights: {name(coldest)}</dt><dd class="low">{coldest.low:.1f} °C</dd></div>
<div><dt>Wettest: {name(wettest)}</dt><dd class="rain">{wettest.rain:.1f} mm</dd></div>
</dl>
<h2>Mean daily <span class="high">high</span> and <span class="low">low</span></h2>
{temperature_chart(months)}
<h2>Total <span class="rain">precipitation</span></h2>
{rain_chart(months)}
<footer>Point at a month for its figures. Data: NOAA, public domain, from vega-datasets.</footer>
</html>
"""


if __name__ == "__main__":
    draft = Path("out/chart.html.part")
    summaries = sorted(Path("out/summary").glob("*.csv"))
    draft.write_text(page([read_month(summary) for summary in summaries]), encoding="utf-8")
    draft.replace("out/chart.html")

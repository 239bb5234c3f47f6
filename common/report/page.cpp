#include "common/report/page.hpp"

#include "common/build_info.hpp"
#include "common/errors.hpp"

namespace lockstep::report {
namespace {

/// How every page starts, and so how one is known.
constexpr std::string_view opening = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="Lockstep">
)";

constexpr std::string_view head = R"(<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2029; --soft: #616b7b;
  --rule: #e4e7ec }
@media (prefers-color-scheme: dark) {
  :root { --page: #111418; --card: #1a1e25; --ink: #e5e8ee; --soft: #98a2b3; --rule: #2c323c }
}
.c0 { --c: #3b7fe8 } .c1 { --c: #e8802c } .c2 { --c: #1ba583 } .c3 { --c: #d6549b }
.c4 { --c: #9169e0 } .c5 { --c: #b59c12 } .c6 { --c: #27a9cc } .c7 { --c: #848d9c }
* { box-sizing: border-box; print-color-adjust: exact }
body { margin: 0 auto; max-width: 1320px; padding: 24px; background: var(--page); color: var(--ink);
  font: 14px/1.45 Inter, system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0 0 12px; font-size: 24px }
h1 ~ h1 { margin-top: 48px }
h2 { margin: 26px 0 10px; font-size: 17px }
footer, p { color: var(--soft); font-size: 12px }
footer { margin-top: 28px }
nav { position: sticky; top: 0; z-index: 3; max-height: 25vh; overflow: auto; padding: 8px 0;
  background: var(--page) }
.cards { display: grid; gap: 12px; grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)) }
figure { margin: 0; min-width: 0; padding: 12px 16px; background: var(--card); border-radius: 8px;
  border: 1px solid var(--rule); break-inside: avoid }
.headline { display: flex; flex-wrap: wrap; gap: 12px; margin-bottom: 12px }
.headline strong { display: block; font-size: 28px; font-weight: 600 }
.headline p { margin: 0 }
.wide { grid-column: 1 / -1 }
figcaption b { font-weight: 600; margin-right: 4px }
figcaption span { color: var(--soft); font-size: 12px }
.key i { display: inline-block; width: 14px; height: 9px; margin-right: 6px; border-radius: 2px;
  background: var(--c) }
.key i.dashed, .bar i.dashed { background: repeating-linear-gradient(90deg, var(--c) 0 3px, #8884 3px 5px) }
.legend, nav { display: flex; flex-wrap: wrap; gap: 2px 18px }
.legend { margin: 8px 0; font-size: 12px }
.plot { position: relative; height: 160px; margin: 20px 10px 32px 44px; color: var(--soft); font-size: 11px }
.wide .plot { height: 220px }
.plot > * { position: absolute; white-space: nowrap }
.plot svg { width: 100%; height: 100%; overflow: visible }
.y { width: 100%; border-top: 1px solid var(--rule) }
.y span { position: absolute; right: 100%; top: -9px; padding-right: 7px }
.x { top: 100%; padding-top: 4px; transform: translateX(-50%) }
.unit { top: 100%; left: 50%; padding-top: 19px; transform: translateX(-50%) }
.scale { right: 0; bottom: 100% }
.dot { width: 9px; height: 9px; margin: -4px; border-radius: 50%; background: var(--c); opacity: .75 }
.dot.c1 { z-index: 1; opacity: 1 }
.rows { height: calc(var(--rows) * 28px); margin: 12px 58px 32px 110px }
.rows .y span { max-width: 116px; overflow: hidden; text-overflow: ellipsis; padding-right: 10px }
.rows .y b { position: absolute; left: 100%; top: -9px; padding-left: 10px; color: var(--ink); font-weight: 400 }
.rows .y i { position: absolute; top: -9px; height: 17px; border-left: 1.5px solid var(--ink) }
path { vector-effect: non-scaling-stroke; fill: none; stroke: var(--c); stroke-width: 1.6;
  stroke-linejoin: round; stroke-linecap: round }
.dashed .line { stroke-dasharray: 4 4 }
.dots { stroke-width: 5.5 }
.band { fill: var(--c); fill-opacity: .2; stroke-opacity: .5; stroke-width: .8 }
.mark { top: -6px; bottom: 0; width: 6px; border-left: 1px dashed var(--c) }
.mark::before { content: ""; position: absolute; left: -4.5px; border: 4px solid transparent;
  border-top: 6px solid var(--c) }
.spike::before { border: 4px solid var(--c); border-radius: 50% }
.cursor { height: 100%; border-left: 1px solid var(--soft); pointer-events: none; z-index: 4 }
.tip { position: absolute; top: 0; padding: 6px 9px; background: var(--card); color: var(--ink);
  border: 1px solid var(--rule); border-radius: 6px; box-shadow: 0 2px 10px #0003; font-size: 12px }
.bars { display: grid; grid-template-columns: auto 1fr auto; gap: 4px 10px; font-size: 12px }
.bar { display: flex; height: 18px }
.bar i { background: var(--c); color: #fff; font: 11px/18px Inter, system-ui, sans-serif; text-align: center;
  overflow: hidden; white-space: nowrap }
.scroll { overflow-x: auto; margin-top: 6px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
.facts { width: 100%; overflow-wrap: break-word }
.facts th, .facts td { padding: 5px 18px 5px 0; text-align: left; font-weight: 400; max-width: 420px }
.overview .facts :is(th, td) { white-space: nowrap; max-width: none }
.facts thead th { color: var(--soft); font-size: 12px }
.facts tbody tr { border-top: 1px solid var(--rule) }
.matrix { margin: auto; font-size: 12px }
.matrix th { padding: 4px 6px; font-weight: 400; text-align: right; white-space: nowrap }
.matrix tbody th:first-child { max-width: 360px; white-space: normal; overflow-wrap: break-word }
.matrix th span { display: inline-block; vertical-align: middle }
.matrix thead th { vertical-align: bottom; text-align: center }
.matrix thead span { writing-mode: vertical-rl; rotate: 180deg }
.matrix thead td { color: var(--soft); font-size: 11px; vertical-align: bottom; text-align: right;
  white-space: pre; padding: 4px 6px }
.matrix tbody td { min-width: 32px; height: 30px; padding: 0 4px; text-align: center; white-space: nowrap;
  border: 1px solid var(--rule) }
.match { background: rgb(59 127 232 / calc(var(--share) * .6)) }
.miss { background: rgb(232 90 44 / calc(var(--share) * .7)) }
.mixed { background: rgb(132 141 156 / calc(var(--share) * .4)) }
summary { cursor: pointer; padding: 4px 0 }
pre { font-size: 12px; white-space: pre-wrap }
</style>
)";

/// The values under the pointer. The page is whole without it.
constexpr std::string_view script = R"js(<script>
const add = (parent, tag, className, text = "") =>
  parent.appendChild(Object.assign(document.createElement(tag), {className, textContent: text}));
for (const plot of document.querySelectorAll(".plot[data-last]")) {
  const last = Number(plot.dataset.last);
  let cursor, lines;
  plot.onpointerleave = () => cursor?.remove();
  plot.onpointermove = plot.onpointerdown = event => {
    lines ??= [...plot.querySelectorAll("g")].map(g =>
      ({g, points: g.dataset.points.split(" ").map(point => point.split(","))}));
    const nearest = (points, x) => points.reduce((a, b) => Math.abs(b[0] - x) < Math.abs(a[0] - x) ? b : a);
    const box = plot.getBoundingClientRect();
    const pointed = (event.clientX - box.left) / box.width * last;
    const x = Number(nearest(lines.flatMap(line => line.points), pointed)[0]);
    cursor?.remove();
    cursor = add(plot, "div", "cursor");
    cursor.style.left = `${100 * x / last}%`;
    const tip = add(cursor, "div", "tip");
    tip.style[x > last / 2 ? "right" : "left"] = "8px";
    add(tip, "b", "", `${plot.dataset.x} ${x.toLocaleString("en")}`);
    for (const {g, points} of lines) {
      const [at, y, low, high] = nearest(points, x);
      const row = add(tip, "div", "key");
      add(row, "i", g.getAttribute("class"));
      row.append(`${g.dataset.name}: `);
      add(row, "b", "", y);
      if (low !== undefined) row.append(` (${low} to ${high})`);
      if (Number(at) !== x) row.append(` at ${Number(at).toLocaleString("en")}`);
    }
    const {left, right} = tip.getBoundingClientRect();
    const room = document.documentElement.clientWidth - 4 - right;
    tip.style.translate = `${Math.max(4 - left, Math.min(0, room))}px`;
  };
}
</script>
)js";

bool may_replace(const fs::path& path) {
  if (!fs::exists(path) || fs::is_other(path)) return true;
  if (!fs::is_regular_file(path)) return false;
  std::string start(opening.size(), '\0');
  return File::open(path).read(start) == 0 || start == opening;
}

}  // namespace

void write_page(const fs::path& output, std::string_view title, const Html& body) {
  if (!may_replace(output))
    throw InputError("'{}' exists and is not a report; move it, or choose another --output", output.string());
  write_file_atomically(
      output,
      fmt::format("{}<title>{}</title>\n{}</head><body>\n{}<footer>Lockstep {}</footer>\n{}</body></html>\n",
                  opening, escape(title), head, body, version(), script));
}

}  // namespace lockstep::report

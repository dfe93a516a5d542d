// Choosing cells. The choice goes in the Keys field and the address, and the server then explains it.

import { hold, setQuery } from "./live.js";

const CELL = "#calendar [role=gridcell]";
const LONGEST_QUERY = 4000;

let anchor;
let dragging = false;
let unsent = []; // a choice too long for an address, which the server can't mark

const grid = () => document.getElementById("calendar");
const cells = () => [...document.querySelectorAll(CELL)];
const cursor = () => document.querySelector("[data-cursor]");
const isGroup = (cell) => grid().dataset.kind === "keyed" && cell.dataset.zoom;

function point(cell) {
  cursor()?.removeAttribute("data-cursor");
  cell.setAttribute("data-cursor", "");
  grid().setAttribute("aria-activedescendant", cell.id);
}

function zoom(cell) {
  if (cell.dataset.zoom) location.assign(`?${new URLSearchParams({ show: cell.dataset.zoom })}`);
}

function keysOf(chosen) {
  if (grid().dataset.kind === "keyed") return chosen.map((cell) => cell.dataset.first).join(",");
  const { first } = chosen[0].dataset;
  const last = chosen.at(-1).dataset.last ?? chosen.at(-1).dataset.first;
  return first === last ? first : `${first}..${last}`;
}

function send(keys, ms, chosen = []) {
  const fits = encodeURIComponent(keys).length <= LONGEST_QUERY;
  unsent = fits ? [] : chosen;
  setQuery({ keys: fits ? keys : "" }, ms);
}

function choose(cell, extend) {
  point(cell);
  const field = document.getElementById("keys");
  if (!field || isGroup(cell)) return;
  if (!extend || !anchor?.isConnected) anchor = cell;
  const all = cells();
  const [from, to] = [all.indexOf(anchor), all.indexOf(cell)].sort((a, b) => a - b);
  all.forEach((each, at) => (each.ariaSelected = from <= at && at <= to ? "true" : null));
  const chosen = all.slice(from, to + 1);
  field.value = keysOf(chosen);
  if (!dragging) send(field.value, extend ? 150 : 0, chosen);
}

// The cell nearest to straight above or below, on the next line of cells that way.
function nextLine(all, cell, step) {
  const here = cell.getBoundingClientRect();
  const offset = (it) => it.getBoundingClientRect().left - it.parentNode.getBoundingClientRect().left;
  const top = (it) => it.getBoundingClientRect().top;
  const onward = step > 0 ? all.slice(all.indexOf(cell)) : all.slice(0, all.indexOf(cell)).reverse();
  const first = onward.find((it) => it.parentNode !== cell.parentNode || top(it) !== here.top);
  if (!first) return cell;
  const line = onward.filter((it) => it.parentNode === first.parentNode && top(it) === top(first));
  const distance = (it) => Math.abs(offset(it) - offset(cell));
  return line.reduce((best, it) => (distance(it) < distance(best) ? it : best));
}

function onKey(event) {
  if (event.target !== grid() || event.altKey || event.ctrlKey || event.metaKey) return;
  const all = cells();
  const cell = cursor() ?? all[0];
  const moves = {
    ArrowLeft: () => all[all.indexOf(cell) - 1] ?? cell,
    ArrowRight: () => all[all.indexOf(cell) + 1] ?? cell,
    ArrowUp: () => nextLine(all, cell, -1),
    ArrowDown: () => nextLine(all, cell, 1),
    Home: () => all[0],
    End: () => all.at(-1),
  };
  if (moves[event.key]) {
    const next = moves[event.key]();
    if (event.shiftKey) {
      anchor ??= cell;
      choose(next, true);
    } else point((anchor = next));
    next.scrollIntoView({ block: "nearest", inline: "nearest" });
  } else if (event.key === "Enter" || event.key === " ") {
    if (isGroup(cell)) zoom(cell);
    else choose(cell, event.shiftKey);
  } else if (event.key.toLowerCase() === "z") zoom(cell);
  else return;
  event.preventDefault();
}

function endDrag() {
  if (!dragging) return;
  dragging = false;
  if (cursor()) choose(cursor(), true);
  hold(false);
}

export function startCalendar() {
  const onCell = (type, use) =>
    document.addEventListener(type, (event) => {
      const cell = event.target.closest?.(CELL);
      if (cell) use(cell, event);
    });
  onCell("mousedown", (cell, event) => {
    if (event.button !== 0) return;
    dragging = true;
    hold(true);
    choose(cell, event.shiftKey);
  });
  onCell("mouseover", (cell) => dragging && choose(cell, true));
  onCell("click", (cell) => isGroup(cell) && zoom(cell));
  onCell("dblclick", zoom);
  addEventListener("mouseup", endDrag);
  addEventListener("blur", endDrag);
  document.addEventListener("keydown", onKey);
  document.addEventListener("focusin", ({ target }) => {
    if (target === grid() && !cursor()) point(target.querySelector("[aria-selected]") ?? cells()[0]);
  });
  document.addEventListener("input", ({ target }) => target.id === "keys" && send(target.value, 300));
  document.addEventListener("refreshed", () => unsent.forEach((cell) => (cell.ariaSelected = "true")));
}

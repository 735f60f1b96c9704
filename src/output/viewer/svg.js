// Adds zooming and searching to the flame graph that svg/flame_graph.c draws.
import { fitLabel } from "./labels.js";
import { namePattern } from "./pattern.js";

// As in svg/flame_graph.c.
const MARGIN = 10, WIDTH = 1180, PADDING = 3, CHARACTER_WIDTH = 6.65;
const SLACK = 1e-7; // places are written to eight decimals
const MATCH = "#c2187a";

const svg = document.documentElement;

function readBox(group) {
  const [depth, start, width] = group.dataset.place.split(" ").map(Number);
  const [title, rect, text] = group.children;
  const name = title.textContent.slice(0, title.textContent.lastIndexOf(" ("));
  return {
    group, rect, text, name, depth, start, end: start + width, kind: group.getAttribute("class"),
    title: title.textContent, short: group.dataset.short || name,
    label: text && text.textContent, fill: rect.getAttribute("fill"),
  };
}

const panels = [...svg.querySelectorAll(".panel")].map(panel => [...panel.children].map(readBox));

function zoom(boxes, target) {
  const scale = WIDTH / (target.end - target.start);
  for (const box of boxes) {
    const from = Math.max(box.start, target.start), to = Math.min(box.end, target.end);
    box.group.style.display = to - from > SLACK ? "" : "none";
    if (to - from <= SLACK)
      continue;
    const x = MARGIN + (from - target.start) * scale, width = (to - from) * scale;
    box.group.style.opacity = box.depth < target.depth ? 0.55 : "";
    box.rect.setAttribute("x", x);
    box.rect.setAttribute("width", width > 3 ? width - 1 : width);
    if (box.text) {
      box.text.setAttribute("x", x + PADDING);
      box.text.textContent = target.depth === 0 ? box.label
        : fitLabel(box.short, width - 2 * PADDING, () => CHARACTER_WIDTH);
    }
  }
}

function resetZoom() {
  panels.filter(boxes => boxes.length > 0).forEach(boxes => zoom(boxes, boxes[0]));
}

// The share that lies under any of the boxes, which counts each stack once.
function covered(boxes) {
  let share = 0, reached = 0;
  for (const { start, end } of boxes.slice().sort((a, b) => a.start - b.start)) {
    share += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return share;
}

// Frames that were not drawn cannot be searched, so the share may be known only within bounds.
function describeMatches(boxes, matches) {
  const [least, most] = [matches, matches.concat(boxes.filter(box => box.kind === "rest"))]
    .map(some => `${(100 * covered(some)).toFixed(1)}%`);
  return least === most ? least : `${least} to ${most}`;
}

function search(text) {
  const pattern = text && namePattern(text);
  const shares = panels.map(boxes => describeMatches(boxes, boxes.filter(box => {
    const matches = pattern && box.kind === "frame" && pattern.test(box.name);
    box.rect.setAttribute("fill", matches ? MATCH : box.fill);
    if (box.text)
      box.text.style.fill = matches ? "#ffffff" : "";
    return matches;
  })));
  return text && `${shares.join(" after, ")}${shares.length > 1 ? " before" : ""} matched`;
}

function make(parent, namespace, name, attributes) {
  const made = document.createElementNS(`http://www.w3.org/${namespace}`, name);
  Object.entries(attributes).forEach(pair => made.setAttribute(...pair));
  return parent.appendChild(made);
}

const controls = make(svg, "2000/svg", "foreignObject", { x: 890, y: 6, width: 300, height: 30 });
const bar = make(controls, "1999/xhtml", "div", { style: "display: flex; gap: 6px; padding: 2px" });
const reset = make(bar, "1999/xhtml", "button", { id: "reset", type: "button" });
const input = make(bar, "1999/xhtml", "input", {
  "id": "search", "type": "search", "placeholder": "Search  /", "aria-label": "Search functions",
  "style": "flex: 1; min-width: 0",
});
const matched = make(svg, "2000/svg", "text",
  { "id": "matched", "x": MARGIN + WIDTH, "y": 50, "text-anchor": "end", "fill": MATCH });

Object.assign(svg.style, { maxWidth: "100%", height: "auto" });
reset.textContent = "Reset zoom";
reset.addEventListener("click", resetZoom);
input.addEventListener("input", () => matched.textContent = search(input.value));
for (const boxes of panels) {
  for (const box of boxes.filter(({ kind }) => kind !== "rest")) {
    box.group.style.cursor = "pointer";
    box.group.addEventListener("click", () => zoom(boxes, box));
    box.group.addEventListener("pointerenter",
      () => document.getElementById("status").textContent = box.title);
  }
}
window.addEventListener("keydown", event => {
  if (event.key === "Escape") {
    resetZoom();
  } else if (event.key === "/" && event.target !== input) {
    event.preventDefault();
    input.focus();
  }
});

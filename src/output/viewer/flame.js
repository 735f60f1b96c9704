// The flame graph's view: zooming, scrolling, pointing and keys.
import { byId, fill, onKeys, pointerIn, prepareCanvas } from "./dom.js";
import { depthAt, edgesOf, MARGIN, paintFlame, ROW } from "./flame_paint.js";
import { boxStatus, boxTooltip, flameLegend, narrowTooltip } from "./flame_text.js";
import { FlameTree } from "./flame_tree.js";
import { currentTheme } from "./palette.js";
import { isFunction } from "./profile.js";
import { currentSearch, currentSelection, matchedCosts } from "./selection.js";
import { navigate, state } from "./state.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { clamp, remembered } from "./util.js";

const ZOOM_MS = 180;
const LEAST_PIXELS = 1, LEAST_PIXELS_IN_MOTION = 4;
const TRUNK_SHARE = 0.9;
// Past this many boxes, the graph is measured only a little beyond what has been scrolled to.
const MOST_MEASURED = 150000;

const scroller = byId("flame"), extent = byId("flame-extent"), canvas = byId("flame-canvas");
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");
const treeFor = remembered((...choices) => new FlameTree(...choices));

let flame = null, zoomed = null, cursor = null, hovered = null;
let viewport = null, animation = 0, scene = null;

function viewportOf(box) {
  return { from: box.start, to: box.start + box.weight };
}

function leastWeight({ from, to }, pixels = LEAST_PIXELS) {
  return pixels * (to - from) / Math.max(1, scroller.clientWidth - 2 * MARGIN);
}

// An upright graph scrolls from its foot, where scrollTop counts down from zero.
function scrolled() {
  return Math.abs(scroller.scrollTop);
}

function scrollTo(distance) {
  scroller.scrollTop = flame.inverted ? distance : -distance;
}

function rowsInReach() {
  return Math.ceil((scrolled() + scroller.clientHeight) / ROW);
}

function measure() {
  const wanted = 2 * Math.max(rowsInReach(), cursor.depth), target = viewportOf(zoomed);
  let boxes = 0;
  const depth = flame.layOut(target, leastWeight(target), rows => {
    boxes += rows[rows.length - 1].boxes.length;
    return rows.length < wanted || boxes < MOST_MEASURED;
  }).length;
  const height = Math.max(depth, cursor.depth + 1) * ROW + 2 * MARGIN;
  extent.style.height = `${Math.max(height, scroller.clientHeight)}px`;
}

function paint(leastPixels = LEAST_PIXELS) {
  const search = currentSearch(), reach = rowsInReach();
  const showsCursor = scroller.matches(":focus-visible");
  scene = {
    flame, viewport, zoomed, search, matched: matchedCosts(flame.selection, search),
    theme: currentTheme(),
    rows: flame.layOut(viewport, leastWeight(viewport, leastPixels), rows => rows.length < reach),
    width: scroller.clientWidth, height: scroller.clientHeight, scroll: scrolled(),
    outlined: [hovered, showsCursor && cursor].filter(box => box && box.weight > 0),
  };
  paintFlame(prepareCanvas(canvas, scene.width, scene.height), scene);
}

// Widths change by a steady factor, about the point that is in the same place at both ends.
function between(start, end, progress) {
  const [first, last] = [start, end].map(({ from, to }) => to - from);
  const width = first * (last / first) ** progress;
  const moved = Math.abs(last / first - 1) < 1e-6 ? progress : (width - first) / (last - first);
  const from = start.from + (end.from - start.from) * moved;
  return { from, to: from + width };
}

function glideTo(target) {
  const start = viewport, began = performance.now();
  const step = () => {
    const progress = Math.min(1, (performance.now() - began) / ZOOM_MS);
    viewport = progress < 1 ? between(start, target, 1 - (1 - progress) ** 2) : target;
    scroller.setAttribute("aria-busy", progress < 1);
    animation = progress < 1 ? requestAnimationFrame(step) : 0;
    paint(progress < 1 ? LEAST_PIXELS_IN_MOTION : LEAST_PIXELS);
  };
  cancelAnimationFrame(animation);
  step();
}

function stopGliding() {
  cancelAnimationFrame(animation);
  scroller.setAttribute("aria-busy", false);
}

function reveal(box) {
  const near = box.depth * ROW, far = near + ROW + 2 * MARGIN;
  scrollTo(clamp(scrolled(), far - scroller.clientHeight, near));
}

// A long run of frames that nearly every stack shares would fill the window and tell nothing.
function scrollPastTrunk() {
  const reach = scroller.scrollHeight / ROW;
  let box = flame.root;
  while (box && box.depth < reach && box.weight > TRUNK_SHARE * flame.root.weight)
    box = flame.childrenOf(box)[0];
  if (box && box.depth * ROW > scroller.clientHeight / 2)
    scrollTo(box.depth * ROW - scroller.clientHeight / 4);
}

function describeCursor() {
  byId("frame-status").textContent = flame.root.weight > 0 ? boxStatus(flame, cursor) : "";
  byId("frame-details").hidden = !isFunction(cursor.function);
}

function moveCursor(box) {
  if (!box)
    return;
  cursor = box;
  if (box.depth < zoomed.depth || box.weight < 2 * leastWeight(viewportOf(zoomed)))
    zoomTo(box.depth <= zoomed.depth ? box : box.parent, box);
  measure();
  reveal(box);
  describeCursor();
  paint();
}

function zoomTo(box, cursorAfter = box) {
  hideTooltip();
  navigate({ zoom: flame.addressOf(box) });
  cursor = cursorAfter;
  describeCursor();
}

// The next box on the cursor's row, among those that are wide enough to see or share its parent.
function neighbour(step) {
  if (cursor.depth <= zoomed.depth)
    return null;
  const sibling = cursor.parent.children[cursor.parent.children.indexOf(cursor) + step];
  if (sibling)
    return sibling;
  const row = scene.rows[cursor.depth] ? scene.rows[cursor.depth].boxes : [];
  return step > 0 ? row.find(box => box.start > cursor.start)
    : row.filter(box => box.start < cursor.start).pop();
}

function endOfHeaviestPath() {
  let box = cursor;
  while (flame.childrenOf(box).length > 0)
    box = box.children[0];
  return box;
}

function showDetails() {
  if (isFunction(cursor.function))
    navigate({ view: "functions", function: cursor.function });
}

function pointedAt(event) {
  const { x, y } = pointerIn(canvas, event);
  const row = scene.rows[depthAt(scene, y)] || { boxes: [], narrow: [] };
  const holds = item => {
    const [left, right] = edgesOf(scene, item);
    return x >= left && x < right;
  };
  return { box: row.boxes.find(holds), stretch: row.narrow.find(holds) };
}

function hover(box) {
  if (box !== hovered) {
    hovered = box;
    paint();
  }
}

canvas.addEventListener("pointermove", event => {
  const { box, stretch } = pointedAt(event);
  canvas.style.cursor = box || stretch ? "pointer" : "";
  showTooltip(event,
    box ? boxTooltip(flame, box, zoomed) : stretch && narrowTooltip(flame, stretch));
  hover(box);
});
canvas.addEventListener("pointerleave", () => {
  hideTooltip();
  hover(null);
});
canvas.addEventListener("click", event => {
  const { box, stretch } = pointedAt(event);
  if (box) {
    zoomTo(box);
  } else if (stretch) {
    // Once the parent fills the window, only going into one of them shows more.
    const { parent, first } = stretch;
    zoomTo(parent.weight < zoomed.weight ? parent : parent.children[first]);
  }
});
scroller.addEventListener("scroll", () => {
  if (state.view !== "flame")
    return;
  if (scrolled() + 2 * scroller.clientHeight > scroller.scrollHeight)
    measure();
  hideTooltip();
  paint();
});
byId("frame-details").addEventListener("click", showDetails);

const outward = () => flame.childrenOf(cursor)[0], inward = () => cursor.parent;
onKeys(scroller, {
  ArrowUp: () => moveCursor(flame.inverted ? inward() : outward()),
  ArrowDown: () => moveCursor(flame.inverted ? outward() : inward()),
  ArrowLeft: () => moveCursor(neighbour(-1)),
  ArrowRight: () => moveCursor(neighbour(1)),
  Home: () => moveCursor(flame.root),
  End: () => moveCursor(endOfHeaviestPath()),
  Enter: () => zoomTo(cursor),
  d: showDetails,
});
new ResizeObserver(() => state.view === "flame" && renderFlame()).observe(scroller);

export function renderFlame() {
  const earlier = { flame, zoomed };
  flame = treeFor(currentSelection(), state.invert, state.lines);
  zoomed = flame.find(state.zoom);
  const moved = zoomed !== earlier.zoomed;
  if (moved) {
    cursor = zoomed;
    hovered = null;
  }
  scroller.classList.toggle("upright", !flame.inverted);
  byId("flame-empty").hidden = flame.root.weight > 0;
  byId("flame-empty").textContent = state.range || state.threads
    ? "Nothing was recorded in this selection." : "Nothing was recorded for this metric.";
  fill(byId("legend"), flameLegend());
  describeCursor();
  measure();
  if (moved && (zoomed.parent || flame === earlier.flame))
    reveal(zoomed);
  else if (!earlier.flame)
    scrollPastTrunk();
  if (moved && flame === earlier.flame && !reducedMotion.matches) {
    glideTo(viewportOf(zoomed));
  } else {
    stopGliding();
    viewport = viewportOf(zoomed);
    paint();
  }
}

// Selecting a time, by dragging over the timeline or with keys.
import { byId, pointerIn } from "./dom.js";
import { profile } from "./profile.js";
import { scopeOf } from "./spans.js";
import { adjust, navigate, preview, state } from "./state.js";
import { timeAt, xOf } from "./timeline_paint.js";
import { hideTooltip } from "./tooltip.js";
import { clamp } from "./util.js";

const DRAG_PIXELS = 3;
const COLUMN_PIXELS = 2;
const KEY_STEPS = 20;
// The page follows a drag for as long as it can keep up.
const SLOWEST_PREVIEW_MS = 50;

export function currentAxis() {
  const [from, to] = state.window || [profile.from, Math.max(profile.to, profile.from + 1)];
  const width = Math.max(1, byId("threads").clientWidth - byId("thread-names").offsetWidth);
  return { from, to, width, columns: Math.ceil(width / COLUMN_PIXELS) };
}

export function showRange(range) {
  const axis = currentAxis(), shade = byId("range");
  byId("range-layer").style.width = `${axis.width}px`;
  shade.hidden = !range;
  if (range) {
    const [left, right] = range.map(time => clamp(xOf(axis, time), -2, axis.width + 2));
    shade.style.left = `${left}px`;
    shade.style.width = `${right - left}px`;
  }
}

// Rounded to a power of ten that is finer than a pixel, which gives figures that can be typed.
function rangeBetween(first, second) {
  const axis = currentAxis();
  const grain = 10 ** Math.max(0, Math.floor(Math.log10((axis.to - axis.from) / axis.width)));
  const [from, to] = [Math.min(first, second), Math.max(first, second)].map(x => {
    const round = x <= 0 ? Math.floor : x >= axis.width ? Math.ceil : Math.round;
    return grain * round(timeAt(axis, clamp(x, 0, axis.width)) / grain);
  });
  return [from, Math.max(to, from + grain)];
}

// `spanUnder(event)` gives the hang or marker that a click would choose.
export function selectByDragging(canvas, spanUnder) {
  let drag = null;
  canvas.addEventListener("pointerdown", event => {
    if (event.button !== 0)
      return;
    canvas.setPointerCapture(event.pointerId);
    drag = { x: pointerIn(canvas, event).x, range: null, earlier: state.range, follows: true };
  });
  canvas.addEventListener("pointermove", event => {
    const { x } = pointerIn(canvas, event);
    if (!drag || (!drag.range && Math.abs(x - drag.x) < DRAG_PIXELS))
      return;
    hideTooltip();
    drag.range = rangeBetween(drag.x, x);
    showRange(drag.range);
    if (drag.follows) {
      const began = performance.now();
      preview({ range: drag.range });
      drag.follows = performance.now() - began < SLOWEST_PREVIEW_MS;
    }
  });
  canvas.addEventListener("pointerup", event => {
    if (!drag)
      return;
    const span = !drag.range && spanUnder(event);
    navigate(span ? scopeOf(span) : { range: drag.range });
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => {
    if (drag)
      preview({ range: drag.earlier });
    drag = null;
  });
}

// Moves the selection by a step, or just its end. The first press selects the first step.
export function stepRange(direction, endOnly) {
  const axis = currentAxis(), step = Math.ceil((axis.to - axis.from) / KEY_STEPS);
  if (!state.range) {
    navigate({ range: [axis.from, axis.from + step] });
    return;
  }
  const [from, to] = state.range;
  const move = clamp(direction * step, Math.min(0, axis.from - (endOnly ? to : from)),
    Math.max(0, axis.to - to));
  if (!endOnly || to + move > from)
    adjust({ range: [endOnly ? from : from + move, to + move] });
}

export function canMagnify() {
  return Boolean(state.range) && String(state.range) !== String(state.window);
}

export function toggleMagnified() {
  navigate({ window: canMagnify() ? state.range : null });
}

import { byId, fill } from "./dom.js";
import { clamp } from "./util.js";

const GAP = 14;
const tooltip = byId("tooltip");

export function hideTooltip() {
  tooltip.hidden = true;
}

// Shows `content` beside the pointer, or nothing if there is none.
export function showTooltip(event, content) {
  tooltip.hidden = !content;
  if (!content)
    return;
  fill(tooltip, content);
  const { width, height } = tooltip.getBoundingClientRect();
  const fitsBelow = event.clientY + GAP + height < window.innerHeight;
  tooltip.style.left = `${clamp(event.clientX + GAP, 0, window.innerWidth - width - 4)}px`;
  tooltip.style.top = `${event.clientY + (fitsBelow ? GAP : -GAP - height)}px`;
}

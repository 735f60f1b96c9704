// The theme's colours, for drawing on a canvas.
import { functions } from "./profile.js";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const known = new Map();

export function currentTheme() {
  return document.documentElement.dataset.theme;
}

// Null follows the system.
export function setTheme(theme) {
  const wanted = theme || (systemIsDark.matches ? "dark" : "light");
  if (wanted !== currentTheme()) {
    document.documentElement.dataset.theme = wanted;
    known.clear();
  }
}

export function onSystemTheme(listener) {
  systemIsDark.addEventListener("change", listener);
}

function cached(key, make) {
  if (!known.has(key))
    known.set(key, make());
  return known.get(key);
}

export function colour(name) {
  return cached(name, () =>
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim());
}

function components(name) {
  return colour(name).split(" ").map(Number);
}

// `shift`, from -1 to 1, tells neighbours of one kind apart.
export function kindColour(kind, shift = 0) {
  return cached(`${kind} ${shift}`, () => {
    const [hue, saturation, lightness] = components(kind);
    return `hsl(${hue + 4 * shift} ${saturation}% ${lightness + 3 * shift}%)`;
  });
}

// A function keeps its shade from one profile to the next.
export function functionColour(index, inlined) {
  const record = functions[index];
  if (record.shift === undefined) {
    let hash = 0;
    for (const character of record.name.slice(0, 80))
      hash = (hash * 31 + character.charCodeAt(0)) % 65521;
    record.shift = record.kind === "group" ? 0 : hash % 9 / 4 - 1;
  }
  return kindColour(inlined ? "inlined" : record.kind, record.shift);
}

// From blue at -1, through grey, to red at 1.
export function changeColour(change) {
  const strength = Math.round(16 * Math.abs(change)) / 16;
  const end = change > 0 ? "grew" : "shrank";
  return strength === 0 ? kindColour("same") : cached(`${end} by ${strength}`, () => {
    const [hue, saturation, lightness] = components(end);
    const [, paleSaturation, pale] = components("same");
    const mix = (from, to, part) => from + (to - from) * part;
    return `hsl(${hue} ${mix(paleSaturation, saturation, Math.sqrt(strength))}% ` +
      `${mix(pale, lightness, strength)}%)`;
  });
}

// What a search matches, in the page and in the flame graph image alike.

function escaped(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

// The search for just this name.
export function exactSearch(name) {
  return `^${escaped(name)}$`;
}

// A name matches if it holds the text, or if the text is a regular expression that it matches: C++
// names are full of brackets and stars. Case matters only if the text has a capital.
export function namePattern(text) {
  const flags = /[A-Z]/.test(text) ? "" : "i";
  try {
    return new RegExp(`${new RegExp(text).source}|${escaped(text)}`, flags);
  } catch (notAnExpression) {
    return new RegExp(escaped(text), flags);
  }
}

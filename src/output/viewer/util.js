export function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

// Remembers the latest result, for as long as the arguments are the same.
export function remembered(compute) {
  let latest = null, result;
  return (...values) => {
    if (!latest || values.some((value, i) => value !== latest[i])) {
      result = compute(...values);
      latest = values;
    }
    return result;
  };
}

export function indexes(length, keep = () => true) {
  const kept = [];
  for (let i = 0; i < length; i++) {
    if (keep(i))
      kept.push(i);
  }
  return kept;
}

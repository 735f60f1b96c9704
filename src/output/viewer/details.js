// One function: who calls it, what it calls, and its hot lines.
import { amountColumn, changeColumn, functionColumn, lineColumn, shareColumn } from "./columns.js";
import { definitions, element } from "./dom.js";
import { formatShare, formatValue } from "./format.js";
import { exactSearch } from "./pattern.js";
import {
  frames, functionAt, functions, isDiff, isFunction, lines, moduleName, profile, tree,
} from "./profile.js";
import { sumByKey } from "./selection.js";
import { navigate } from "./state.js";
import { Table } from "./table.js";
import { indexes } from "./util.js";

const PAGE = 12;

// Shares are of the function's own total.
function breakdown(selection, whole, { label, keyCount, keyOf, keep, nameColumn, onChoose }) {
  const sum = costs => sumByKey(costs, keyCount, keyOf).total;
  const totals = sum(selection.weight);
  const [before, after] = isDiff ? [selection.before, selection.after].map(sum) : [totals, totals];
  const rows = indexes(keyCount, key => (before[key] > 0 || after[key] > 0) && keep(key));
  const columns = [
    isDiff ? changeColumn("cost", "Total Δ", before, after, selection.metric)
      : shareColumn("cost", "Share", totals, whole),
    amountColumn("amount", "Total", totals, selection.metric),
    nameColumn,
  ];
  return rows.length > 0 && [
    element("h3", null, label),
    new Table({ label, columns, order: "cost", onChoose, page: PAGE }).show(rows).element,
  ];
}

function breakdownsOf(index) {
  const callerAt = node => functionAt(tree.parent[node]);
  const ofFunctions = {
    keyCount: functions.length, keep: isFunction, nameColumn: functionColumn(),
    onChoose: chosen => navigate({ function: chosen }),
  };
  return [{
    ...ofFunctions, label: "Callers",
    keyOf: node => functionAt(node) === index ? callerAt(node) : -1,
  }, {
    ...ofFunctions, label: "Callees",
    keyOf: node => callerAt(node) === index ? functionAt(node) : -1,
  }, {
    label: "Lines", keyCount: lines.length, nameColumn: lineColumn,
    keep: line => lines.number[line] > 0,
    keyOf: node => functionAt(node) === index ? frames.line[tree.frame[node]] : -1,
  }];
}

export function functionDetails(selection, { weight }, index) {
  const { name, file, line, aliases } = functions[index];
  const describe = value => `${formatShare(value, selection.weight.total[0])} · ` +
    formatValue(value, selection.metric.unit);
  const source = file && profile.strings[file] + (line ? `:${line}` : "");
  const find = () => navigate({ view: "flame", search: exactSearch(name), zoom: null });
  return [
    element("h2", { tabindex: -1 }, name),
    element("p.muted", null, [moduleName(index), source].filter(Boolean).join(" · ")),
    definitions([
      ["Total", describe(weight.total[index])],
      ["Self", describe(weight.self[index])],
      ["Same code as", aliases && aliases.join(", ")],
    ]),
    element("button", { type: "button", click: find }, "Find in the flame graph"),
    breakdownsOf(index).map(kind => breakdown(selection, weight.total[index], kind)),
  ];
}

// A sortable table that builds only its first rows, and more when asked.
//
// A column is { id, label, value(row), text(row) }, and may have `numeric`, `classes`, and
// functions of a row: `share` (a bar, from 0 to 1), `title`, `before` (an element) and `tone` (a
// class). Numbers sort largest first and text from A, and "-" before the id reverses that.
import { element, fill, onKeys } from "./dom.js";
import { formatCount } from "./format.js";

const PAGE = 200;

function tagFor(tag, column) {
  return tag + (column.numeric ? ".number" : "") + (column.classes || "");
}

function makeCell(column, row) {
  const ask = name => column[name] ? column[name](row) : undefined;
  const cell = element(tagFor("td", column), { title: ask("title") }, ask("before"), ask("text"));
  if (ask("tone"))
    cell.classList.add(ask("tone"));
  if (column.share) {
    cell.classList.add("share");
    cell.style.setProperty("--share", `${100 * ask("share")}%`);
  }
  return cell;
}

export class Table {
  // `onChoose(row)` follows a click or Enter, and `onSort(order)` a click on a heading.
  constructor({ label, columns, order, onChoose, onSort, page = PAGE }) {
    Object.assign(this, { columns, order, onChoose, onSort, page, rows: [], current: null });
    this.headings = columns.map(column => element(tagFor("th", column), { scope: "col" },
      element("button", { type: "button", click: () => this.sortBy(column) }, column.label)));
    this.body = element("tbody");
    this.more = element("button.more", { type: "button", click: () => this.addPage() });
    this.element = element("div", null, element("table", { "aria-label": label },
      element("thead", null, element("tr", null, this.headings)), this.body), this.more);
    const focus = row => row && row.focus();
    onKeys(this.body, {
      ArrowDown: ({ target }) => focus(target.nextSibling),
      ArrowUp: ({ target }) => focus(target.previousSibling),
      Home: () => focus(this.body.firstChild),
      End: () => focus(this.body.lastChild),
      Enter: ({ target }) => target.click(),
    });
  }

  sortBy({ id }) {
    this.show(this.rows, this.order === id ? `-${id}` : id);
    if (this.onSort)
      this.onSort(this.order);
  }

  show(rows, order = this.order) {
    const column = this.columns.find(({ id }) => id === order.replace(/^-/, "")) ||
      this.columns[0];
    const descending = Boolean(column.numeric) !== order.startsWith("-");
    const values = new Map(rows.map(row => [row, column.value(row)]));
    this.order = order;
    this.rows = rows.slice().sort((a, b) => {
      const [first, second] = [values.get(a), values.get(b)];
      return first === second ? 0 : (first < second) === descending ? 1 : -1;
    });
    this.headings.forEach(heading => heading.removeAttribute("aria-sort"));
    this.headings[this.columns.indexOf(column)].setAttribute("aria-sort",
      descending ? "descending" : "ascending");
    fill(this.body);
    this.addPage();
    return this;
  }

  addPage() {
    const shown = this.body.children.length;
    for (const row of this.rows.slice(shown, shown + this.page)) {
      const actions = this.onChoose && {
        tabindex: this.body.firstChild ? -1 : 0, click: () => this.onChoose(row),
      };
      this.body.append(element("tr", actions,
        this.columns.map(column => makeCell(column, row))));
    }
    const left = this.rows.length - this.body.children.length;
    this.more.hidden = left === 0;
    this.more.textContent = `Show more (${formatCount(left)} left)`;
    this.mark(this.current);
  }

  mark(current) {
    this.current = current;
    [...this.body.children].forEach(
      (line, i) => line.setAttribute("aria-current", this.rows[i] === current));
  }
}

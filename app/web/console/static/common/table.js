// Tables that stay quick and short however long their list is.

import { element, fill, focusAround } from "./dom.js";

const MORE_ROWS = 500;
// Not worth a button.
const FEW_ROWS = 3;
// A phone has no room for more numbers side by side. Words take the room of two.
const PHONE_WIDTH = 5;

/**
 * Each column is `{title, cell(item), numeric, order(item)}`; the first names its row. One with `order` sorts.
 * `nextPage()` fetches more items, and resolves to `{items, nextPage}`. `total` is an item for a row that stays last.
 * On a phone, each row of a wide table is a block, unless the table `scrolls`.
 */
export function table(label, columns, items, { shown = 25, nextPage = null, total = null, scrolls = false } = {}) {
  const body = element("tbody");
  const more = element("button", { type: "button", class: "more" });
  let waiting = [...items];

  function show(count) {
    body.append(...waiting.splice(0, count).map((item) => row(columns, item)));
    const isAll = waiting.length === 0 && !nextPage;
    if (isAll && document.activeElement === more) focusAround(more);
    more.hidden = isAll;
    more.textContent = nextPage ? "Show more" : `Show ${Math.min(waiting.length, MORE_ROWS)} more`;
  }

  function sort(compare) {
    const count = body.children.length;
    waiting = items.toSorted(compare);
    fill(body);
    show(count);
  }

  more.addEventListener("click", async () => {
    // A second click would fetch the same page. A button that is really disabled would lose the focus.
    if (more.ariaDisabled) return;
    if (waiting.length === 0) {
      more.ariaDisabled = "true";
      const page = await nextPage().finally(() => (more.ariaDisabled = null));
      waiting.push(...page.items);
      nextPage = page.nextPage;
    }
    show(MORE_ROWS);
  });
  show(items.length <= shown + FEW_ROWS ? items.length : shown);
  const head = element("thead", {}, element("tr", {}, columns.map((column) => heading(column, sort))));
  const grid = element("table", {}, head, body, total && element("tfoot", {}, row(columns, total)));
  grid.classList.toggle("stacks", widthOf(columns) > PHONE_WIDTH && !scrolls);
  return element("div", {}, scrolling(label, grid), more);
}

function widthOf(columns) {
  return columns.reduce((sum, { numeric }) => sum + (numeric ? 1 : 2), 0);
}

function alignment(column) {
  return column.numeric ? "numeric" : "words";
}

function row(columns, item) {
  const cells = columns.map((column, place) => {
    const role = place ? { "data-title": column.title } : { scope: "row" };
    return element(place ? "td" : "th", { ...role, class: alignment(column) }, column.cell(item));
  });
  return element("tr", {}, cells);
}

function heading(column, sort) {
  const cell = element("th", { scope: "col", class: alignment(column) }, column.title);
  if (!column.order) return cell;
  const button = element("button", { type: "button", class: "link" }, column.title);
  button.addEventListener("click", () => {
    const descending = cell.ariaSort ? cell.ariaSort === "ascending" : column.numeric;
    for (const other of cell.parentElement.children) other.ariaSort = null;
    cell.ariaSort = descending ? "descending" : "ascending";
    sort((a, b) => compared(column.order(a), column.order(b), descending ? -1 : 1));
  });
  return fill(cell, button);
}

/** What has no value comes last, whatever the direction. */
function compared(a, b, direction) {
  if (a == null || b == null) return (a == null) - (b == null);
  return direction * (a - b);
}

/** A wide table scrolls by itself, by keyboard too, and leaves the page as it is. */
export function scrolling(label, content) {
  return element("div", { class: "scrolls", role: "region", "aria-label": label, tabindex: 0 }, content);
}

// Tables that stay quick and short however long their list is.

import { element } from "./dom.js";

const MORE_ROWS = 500;
// Not worth a button.
const FEW_ROWS = 3;

/**
 * Each column is `{title, cell(item), numeric}`; the first names its row.
 * `nextPage()` fetches more items, and resolves to `{items, nextPage}`.
 */
export function table(label, columns, items, { shown = 25, nextPage = null } = {}) {
  const align = (column) => ({ class: column.numeric ? "numeric" : "words" });
  const head = columns.map((column) => element("th", { scope: "col", ...align(column) }, column.title));
  const cell = (item) => (column, place) =>
    element(place ? "td" : "th", { ...(place ? {} : { scope: "row" }), ...align(column) }, column.cell(item));
  const body = element("tbody");
  const more = element("button", { type: "button", class: "more" });
  const waiting = [...items];

  function show(count) {
    body.append(...waiting.splice(0, count).map((item) => element("tr", {}, columns.map(cell(item)))));
    more.hidden = waiting.length === 0 && !nextPage;
    more.textContent = nextPage ? "Show more" : `Show ${Math.min(waiting.length, MORE_ROWS)} more`;
  }

  more.addEventListener("click", async () => {
    if (waiting.length === 0) {
      // A second click would fetch the same page.
      more.disabled = true;
      const page = await nextPage().finally(() => (more.disabled = false));
      waiting.push(...page.items);
      nextPage = page.nextPage;
    }
    show(MORE_ROWS);
  });
  show(items.length <= shown + FEW_ROWS ? items.length : shown);
  const grid = element("table", {}, element("thead", {}, element("tr", {}, head)), body);
  return element("div", {}, scrolling(label, grid), more);
}

/** A wide table scrolls by itself, by keyboard too, and leaves the page as it is. */
export function scrolling(label, content) {
  return element("div", { class: "scrolls", role: "region", "aria-label": label, tabindex: 0 }, content);
}

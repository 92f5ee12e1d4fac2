// A log's report: the verdict, the figure, what moved the score, and each period's figures.

import { get } from "../common/api.js";
import { mirrorAsCurl } from "../common/curl.js";
import { badge, element, fill, note, option, paragraph, slots } from "../common/dom.js";
import { metricName, number, percent, quoted } from "../common/format.js";
import { clearProblem, showProblem } from "../common/forms.js";
import { warningList } from "../common/messages.js";
import { showPlots } from "../common/plots.js";
import { table } from "../common/table.js";

const CAPTION = "Orange marks what chance does not explain. Drift is of the four inputs that have moved most.";
const periodName = (item) => `${item.period}, v${item.version}`;

/** Returns the function that shows the report afresh. */
export function setUpPerformance(form, name) {
  const view = slots(form);
  const { by } = form.elements;
  const path = () => `logs/${name}/performance?by=${by.value}`;
  let latest = 0;

  // Not `attempt`, which would ignore a period that is picked while another's report is on its way.
  async function show() {
    const turn = ++latest;
    clearProblem(form);
    fill(view.verdict, note("Working out the report…"));
    try {
      const report = await get(path());
      if (turn !== latest) return;
      const hasRows = report.items.length > 0;
      const plot = { name: "performance", title: "Volume, loss and drift", caption: CAPTION, query: { by: report.by } };
      fill(view.verdict, verdict(report.latest), warningList(report.warnings));
      fill(view.details, hasRows && element("div", { class: "stack" }, periods(report.items), moves(report.items)));
      await showPlots(view.figure, `logs/${name}`, hasRows ? [plot] : []);
    } catch (error) {
      if (turn !== latest || !form.isConnected) return;
      fill(view.verdict);
      showProblem(form, error);
    }
  }

  mirrorAsCurl(form, () => ({ method: "GET", path: path() }));
  by.addEventListener("change", show);
  return show;
}

function verdict(latest) {
  if (!latest) return paragraph("No prediction has been recorded yet.");
  const { version, metric, loss, held_out_loss: heldOut, degraded, shifted } = latest;
  const against = degraded == null ? "" : `, which is ${degraded ? "" : "not "}clearly worse than the held-out ${number(heldOut)}`;
  return paragraph(
    element("strong", {}, `Version ${version}, over its last 30 days. `),
    loss == null ? "It has no outcomes yet. " : `${metricName(metric)} is ${number(loss)}${against}. `,
    shifted.length > 0 ? `Shifted: ${quoted(shifted)}.` : "No input has shifted.",
  );
}

function periods(items) {
  const columns = [
    { title: "Period", cell: (item) => [periodName(item), item.degraded && badge("degraded")] },
    { title: "Rows", numeric: true, cell: (item) => number(item.n) },
    { title: "Labelled", numeric: true, cell: (item) => percent(item.share_labelled) },
    { title: "Loss", numeric: true, cell: (item) => number(item.loss) },
  ];
  return table("Periods", columns, items.toReversed(), { shown: 6 });
}

/** How each input has moved, in one period at a time. */
function moves(items) {
  const known = items.filter((item) => item.drift).toReversed();
  if (known.length === 0) return null;
  const select = element("select", {}, known.map((item) => option(periodName(item))));
  const slot = element("div", { class: "stack" });
  const show = () => fill(slot, inputs(known[select.selectedIndex]));
  select.addEventListener("change", show);
  show();
  return [element("label", { class: "field" }, element("span", {}, "What moved, in"), select), slot];
}

function inputs({ drift, score_shifts: shifts }) {
  const byName = new Map(drift.map((input) => [input.name, input]));
  const rows = shifts?.map((one) => ({ ...byName.get(one.name), ...one })) ?? drift.toSorted((a, b) => b.psi - a.psi);
  const signed = (shift) => `${shift > 0 ? "+" : ""}${number(shift, 2)}`;
  const columns = [
    { title: "Input", cell: (input) => [input.name, input.shifted && badge("shifted")] },
    shifts && { title: "Moved the score", numeric: true, cell: (input) => [input.shift].flat().map(signed).join(", ") },
    { title: "PSI", numeric: true, cell: (input) => number(input.psi, 2) },
  ];
  const scale = Array.isArray(shifts?.[0]?.shift) ? "each class’s mean score" : "the mean score";
  return [
    table("What moved", columns.filter(Boolean), rows, { shown: 6 }),
    shifts && note(`They add up to the change in ${scale} since training, on the link’s scale, such as log-odds.`),
  ];
}

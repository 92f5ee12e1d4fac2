// Running an analysis, and showing its result.

import { get } from "../common/api.js";
import { mirrorAsCurl } from "../common/curl.js";
import { element, fill, slots } from "../common/dom.js";
import { metricName, number } from "../common/format.js";
import { attempt, onSubmit, showFieldsFor, valuesOf } from "../common/forms.js";
import { warningList } from "../common/messages.js";
import { showPlots } from "../common/plots.js";
import { table } from "../common/table.js";
import { begin, failureOf, follow, isUnfinished } from "../common/work.js";
import { HEADLINES, metricsTable } from "./metrics.js";

/** `section` has the slots of the `analyses` macro. */
export async function setUpAnalyses({ analysis: form }, model) {
  const view = slots(form);
  const { type } = form.elements;
  const path = `models/${model.id}`;
  showFieldsFor(type);

  async function show(id) {
    fill(view.answer);
    const analysis = await follow(view.progress, `analyses/${id}`);
    if (analysis.status !== "ready") throw failureOf(analysis);
    const { result } = analysis;
    const plot = element("div", { class: "plots" });
    fill(view.answer, warningList(result.warnings ?? []), plot, tableOf(model, analysis));
    if (analysis.type === "evaluation") return;
    const { items } = await get(`${path}/plots?analysis=${id}`);
    const own = items.find(({ name }) => name === analysis.type.replaceAll("_", "-"));
    await showPlots(plot, path, [{ ...own, query: { analysis: id } }]);
  }

  const request = () => ({ method: "POST", path: `${path}/analyses`, json: valuesOf(form) });
  mirrorAsCurl(form, request);
  form.addEventListener("input", () => fill(view.answer));
  onSubmit(form, async () => show(await begin(form, request())));
  // One that was running when the page was left is taken up again.
  const [latest] = (await get(`${path}/analyses?limit=1`)).items;
  const isOffered = [...type.options].some(({ value }) => value === latest?.type);
  if (isOffered && isUnfinished(latest)) attempt(form, () => show(latest.id));
}

/** Rows that it has seen are told by a warning. */
function seenRows({ n_seen: seen }) {
  if (seen > 0) return "";
  const unknown = "Its training rows are not on this server, so it is not known whether it was fitted to any of these.";
  return element("p", { class: "note" }, seen === 0 ? "It was fitted to none of these rows." : unknown);
}

function shiftedInputs({ inputs }) {
  const names = inputs.filter(({ shifted }) => shifted).map(({ name }) => name);
  if (names.length === 0) return "No input has made a large shift that chance does not explain.";
  return `Shifted far, and beyond chance: ${names.join(", ")}.`;
}

function tableOf(model, { type, result }) {
  if (type === "evaluation") return element("div", {}, metricsTable(result, { metrics: "Model" }), seenRows(result));
  if (type === "drift") return element("p", {}, shiftedInputs(result));
  if (type !== "segments") return null;
  const figure = (name) => ({ title: metricName(name), numeric: true, cell: (one) => number(one.metrics[name]) });
  const segment = { title: result.by, cell: (one) => String(one.segment ?? "(missing)") };
  const figures = ["n", ...Object.keys(HEADLINES[model.task])].map(figure);
  return table("Segments", [segment, ...figures], result.items, { shown: 10 });
}

// A model's scorecard or rating table.

import { Problem, call, get } from "../common/api.js";
import { element, fill, linkButton } from "../common/dom.js";
import { fileStem, intervalTitle, number, percent, ratio } from "../common/format.js";
import { save } from "../common/plots.js";
import { table } from "../common/table.js";

function levelColumns({ spec }) {
  const whole = spec.exposure ? "exposure" : spec.weight ? "weight" : "rows";
  return [
    { title: "Input", cell: (one) => one.input },
    { title: "Level", cell: (one) => String(one.level) },
    { title: `Share of ${whole}`, numeric: true, cell: (one) => percent(one.share) },
  ];
}

/** Null for a model that can have neither. Only the service can tell whether a log link has a rating table. */
export async function cardOf(model) {
  if (model.spec.scorecard) return section("Scorecard", await scorecardOf(model));
  if (model.fit.link !== "log") return null;
  const body = element("div");
  const show = async () => fill(body, await ratingTableOf(model).catch(whyNot));
  return section("Rating table", fill(body, linkButton("Show the relativities", show)));
}

function section(title, content) {
  return element("section", { class: "card" }, element("h2", {}, title), content);
}

function whyNot(error) {
  if (!(error instanceof Problem)) throw error;
  return element("p", { class: "note" }, error.message.replaceAll("`", ""));
}

async function scorecardOf(model) {
  const { base, rounding, items } = await get(`models/${model.id}/scorecard`);
  const remark =
    `A row starts at ${number(base)} points, and adds those of its level of each input. ` +
    `Rounding moved no training row’s probability by more than ${number(rounding.max, 2)}.`;
  const columns = [
    ...levelColumns(model),
    { title: "Positive", numeric: true, cell: (one) => percent(one.rate) },
    { title: "Points", numeric: true, cell: (one) => number(one.points) },
  ];
  return [caption(remark, model, "scorecard"), table("Scorecard", columns, items, { shown: 40 })];
}

async function ratingTableOf(model) {
  const { base, items } = await get(`models/${model.id}/rating-table`);
  const remark = `The base, ${number(base, 4)}, times a row’s relativities is its prediction for one unit of exposure.`;
  const columns = [...levelColumns(model), { title: "Relativity", numeric: true, cell: (one) => ratio(one.relativity) }];
  if (items.some((one) => one.low != null)) {
    const title = intervalTitle(model);
    columns.push({ title, numeric: true, cell: (one) => (one.low === one.high ? "–" : ratio([one.low, one.high])) });
  }
  return [caption(remark, model, "rating-table"), table("Rating table", columns, items, { shown: 40 })];
}

function caption(remark, model, route) {
  async function download() {
    const request = { method: "GET", path: `models/${model.id}/${route}`, headers: { Accept: "text/csv" } };
    save((await call(request, { as: "file" })).blob, `${fileStem(model)}-${route}.csv`);
  }
  return element("p", { class: "note" }, remark, " ", linkButton("Download as CSV", download));
}

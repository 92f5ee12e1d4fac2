// What a model has learned, as tables.

import { get } from "../common/api.js";
import { element, fill, linkButton } from "../common/dom.js";
import { showFailure } from "../common/failure.js";
import { intervalTitle, number, pValue, percent, ratio } from "../common/format.js";
import { showPlots } from "../common/plots.js";
import { table } from "../common/table.js";

/** Whichever it has of effects, variances, coefficients and rules. */
export function termsOf(model) {
  const parts = [
    model.effects?.length > 0 && effectsOf(model),
    model.variances?.length > 0 && variancesOf(model),
    model.coefficients.length > 0 && coefficientsOf(model),
    model.rules && rulesOf(model),
  ];
  return parts.filter(Boolean).map((part) => element("section", { class: "card" }, part));
}

function coefficientsOf(model) {
  const remark = "The most important first. A standardised estimate is the effect of one standard deviation.";
  const heading = [element("h2", {}, "Coefficients"), element("p", { class: "note" }, remark, ofClasses(model))];
  return [...heading, coefficientsTable(model)];
}

function ofClasses({ classes, reference_class: reference }) {
  if (!classes) return "";
  if (classes.length === 2) return ` They are for the class “${classes[1]}”, against “${classes[0]}”.`;
  return ` Each class is against ${reference == null ? "the others" : `the class “${reference}”`}.`;
}

function variancesOf({ variances }) {
  const columns = [
    { title: "Term", cell: (one) => one.term },
    { title: "Standard deviation", numeric: true, cell: (one) => number(one.std) },
  ];
  return [element("h2", {}, "Spread of the levels"), table("Spread of the levels", columns, variances)];
}

function rulesOf(model) {
  const column = { title: "If, then", cell: (rule) => element("span", { class: "rule" }, rule) };
  return [element("h2", {}, "Rules"), table("Rules", [column], model.rules, { shown: 12 })];
}

/** The reference level of each label in the term. */
function referencesOf(term, levels) {
  return Object.keys(levels).filter((label) => `:${term}`.includes(`:${label}=`)).map((label) => levels[label]);
}

function effectsOf({ id, effects, classes }) {
  const remark = "Strongest first. Importance is the mean size of an effect. Choose a term to see its plot.";
  const chosen = element("div", { class: "stack" });
  function plotsOf(term) {
    const plot = (title, query) => ({ name: "effect", title, query: { feature: term, ...query } });
    if (classes?.length > 2) return classes.map((label) => plot(`${term}, for ${label}`, { class: label }));
    return [plot(term)];
  }
  async function draw(term) {
    const plots = element("div", { class: "plots" });
    const values = element("div");
    fill(chosen, plots, values);
    const drawn = showPlots(plots, `models/${id}`, plotsOf(term));
    plots.firstChild.scrollIntoView({ block: "nearest" });
    await drawn;
    fill(values, await valuesTable(id, term));
  }
  const termButton = ({ term }) => linkButton(term, () => draw(term).catch(showFailure));
  const columns = [
    { title: "Term", cell: termButton },
    { title: "Importance", numeric: true, cell: (one) => number(one.importance) },
    { title: "Degrees of freedom", numeric: true, cell: (one) => one.edf?.toFixed(1) ?? "–" },
  ];
  const heading = [element("h2", {}, "Effects"), element("p", { class: "note" }, remark)];
  return [...heading, table("Effects", columns, effects, { shown: 15 }), chosen];
}

/** For a term that has too many words or levels for its plot. */
async function valuesTable(id, term) {
  const { items, nextPage } = await pageOfValues(id, term, 0);
  const columns = [
    { title: term, cell: (one) => String(one.value) },
    ...(items[0]?.class == null ? [] : [{ title: "Class", cell: (one) => String(one.class) }]),
    { title: "Effect", numeric: true, cell: (one) => number(one.effect) },
    { title: "Share", numeric: true, cell: (one) => percent(one.share) },
  ];
  return items.length > 0 && table(term, columns, items, { shown: 20, nextPage });
}

async function pageOfValues(id, term, offset) {
  const reply = await get(`models/${id}/effects?${new URLSearchParams({ term, offset })}`);
  const paged = reply.items.filter((item) => item.n_values);
  const at = (place) => (item) =>
    ({ value: item.values[place], class: item.class, effect: item.effect[place], share: item.share[place] });
  const items = (paged[0]?.values ?? []).flatMap((_, place) => paged.map(at(place)));
  const end = offset + paged[0]?.values.length;
  return { items, nextPage: end < paged[0]?.n_values ? () => pageOfValues(id, term, end) : null };
}

function coefficientsTable(model) {
  const { coefficients, reference_levels: levels = {} } = model;
  const titles = {
    estimate: "Estimate",
    standardized: "Standardised",
    std_error: "Std. error",
    ci: intervalTitle(model),
    p_value: "p-value",
    odds_ratio: "Odds ratio",
    ratio: "Ratio",
  };
  const has = (field) => coefficients.some((one) => one[field] != null);
  const formats = { p_value: pValue, odds_ratio: ratio, ratio };
  const figures = Object.keys(titles).filter(has).map((field) => ({
    title: titles[field],
    numeric: true,
    cell: (one) => (formats[field] ?? number)(one[field]),
  }));
  const byClass = has("class") ? [{ title: "Class", cell: (one) => String(one.class) }] : [];
  const size = (one) => (one.term === "(intercept)" ? -1 : Math.abs(one.importance ?? one.standardized ?? one.estimate));
  const ranked = coefficients.toSorted((a, b) => size(b) - size(a));
  const against = { title: "Against", cell: (one) => referencesOf(one.term, levels).join(", ") };
  const byLevel = Object.keys(levels).length > 0 ? [against] : [];
  const columns = [{ title: "Term", cell: (one) => one.term }, ...byLevel, ...byClass, ...figures];
  return table("Coefficients", columns, ranked, { shown: 15 });
}

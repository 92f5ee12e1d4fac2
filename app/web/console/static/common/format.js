// Numbers, names and times as people read them.

const WORDS = JSON.parse(document.body.dataset.words);
export const ROW_SETS = Object.fromEntries(WORDS.rowSets);
export const KINDS = WORDS.kinds;
export const ANALYSES = WORDS.analyses;
export const SPEC_FIELDS = WORDS.specFields;
// Thousands are separated only from 10,000, so that a year stays a year.
const WHOLE = new Intl.NumberFormat("en", { useGrouping: "min2" });

export function number(value, digits = 3) {
  if (value == null) return "–";
  if (Array.isArray(value)) return value.map((one) => number(one, digits)).join(" to ");
  const size = Math.abs(value);
  let shown = value.toPrecision(digits);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) shown = value.toExponential(digits - 1);
  else if (Number.isInteger(value) || size >= 10 ** digits - 0.5) shown = WHOLE.format(Math.round(value) + 0);
  return shown.replaceAll("-", "−");
}

/** Near 1, with the digits that show how far from it it is. */
export function ratio(value) {
  if (Array.isArray(value)) return value.map(ratio).join(" to ");
  const distance = Number(Math.abs(value - 1).toFixed(12));
  return distance > 0 && distance < 0.1 ? value.toFixed(1 - Math.floor(Math.log10(distance))) : number(value);
}

/** Never rounds to all or nothing what is neither. */
export function percent(share) {
  if (share == null) return "–";
  if (share >= 0.9995 && share < 1) return "> 99.9%";
  return share > 0 && share < 0.0005 ? "< 0.1%" : `${(share * 100).toFixed(1)}%`;
}

/** A threshold as it is used, which may be 0.0015 or 0.9996. */
export function exact(value) {
  return String(Number(value.toPrecision(6)));
}

export function pValue(p) {
  return p != null && p < 1e-4 ? "< 0.0001" : number(p, 2);
}

export function intervalTitle({ spec }) {
  return `${exact(spec.inference.confidence * 100)}% interval`;
}

export function count(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

export function sentenceCase(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}

export function metricName(name) {
  return WORDS.names[name] ?? sentenceCase(name);
}

export function time(iso) {
  return new Date(iso).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

/** A ref that the API accepts too. */
export function modelName(model) {
  return model.name ? `${model.name}:${model.version}` : model.id;
}

/** How the names of a model's downloads begin. */
export function fileStem(model) {
  return modelName(model).replace(":", "-");
}

/** The most honest rows that a model has, which are also the baseline's. */
export function judgedOn(model) {
  return Object.keys(ROW_SETS).find((rows) => model.metrics[rows]);
}

export function datasetName(dataset) {
  return dataset.name ?? "Unnamed dataset";
}

/** Tells apart uploads of one name. */
export function datasetInFull(dataset) {
  return `${datasetName(dataset)}, ${count(dataset.n_rows, "row")}, ${time(dataset.created_at)}`;
}

export function quoted(names) {
  return names.map((name) => `“${name}”`).join(", ");
}

// Calls to the service. A request is `{method, path, json}` or `{method, path, form}`, which curl.js spells out too.

const KEY = "betahat-key";
let view = new AbortController();

/** What the service refused, or why its work failed. */
export class Problem extends Error {
  constructor({ status, detail, field, errors, id, dataset }) {
    super(detail);
    /** Undefined where the service did not answer. */
    this.status = status;
    this.id = id;
    this.dataset = dataset;
    this.errors = errors ?? (field ? [{ field, message: detail }] : []);
  }
}

export const apiKey = {
  get: () => sessionStorage.getItem(KEY),
  set: (key) => sessionStorage.setItem(KEY, key),
  forget: () => sessionStorage.removeItem(KEY),
};

/** Relative to the page, so that the service can stand under a proxy's prefix. */
export function urlOf(path) {
  return new URL(path, document.baseURI).href;
}

/** Ends the calls of the view that is being left, so that no late reply draws over the next. */
export function abandonCalls() {
  view.abort();
  view = new AbortController();
}

export function isAbandoned(error) {
  return error.name === "AbortError";
}

/** For reads that a view can do without, such as those of a dataset that has since been deleted. */
export function unlessRefused(error) {
  if (error instanceof Problem) return null;
  throw error;
}

/** For what may not exist yet. */
export function unlessAbsent(error) {
  if (error.status === 404) return null;
  throw error;
}

export function get(path) {
  return call({ method: "GET", path });
}

export async function getFile(path) {
  return (await call({ method: "GET", path }, { as: "file" })).blob;
}

/** A page of a list, as `table` takes it. */
export async function getPage(path, cursor = null) {
  const page = await get(cursor ? `${path}${path.includes("?") ? "&" : "?"}cursor=${cursor}` : path);
  return { items: page.items, nextPage: page.next_cursor && (() => getPage(path, page.next_cursor)) };
}

/** Every item of a list. `query` filters it. */
export async function getAll(collection, query = {}) {
  let page = await getPage(`${collection}?${new URLSearchParams({ ...query, limit: 1000 })}`);
  const items = page.items;
  while (page.nextPage) {
    page = await page.nextPage();
    items.push(...page.items);
  }
  return items;
}

/** Resolves to the reply's JSON or, `as` a file, to `{blob, header(name)}`, which reads a header's JSON. */
export async function call(request, { as = "json", key = apiKey.get(), signal, onSent } = {}) {
  const stop = AbortSignal.any(signal ? [view.signal, signal] : [view.signal]);
  const exchange = await send(request, key, stop, onSent);
  const { status, response } = exchange;
  const isJson = response.type.includes("json") && response.size > 0;
  const body = isJson && (as === "json" || status >= 400) && JSON.parse(await response.text());
  stop.throwIfAborted();
  const header = (name) => JSON.parse(exchange.getResponseHeader(name));
  if (status < 400) return as === "json" ? body : { blob: response, header };
  if (status === 401 && key === apiKey.get()) window.dispatchEvent(new Event("key-needed"));
  throw new Problem(body || { status, detail: `The reply was HTTP ${status}, and not from Betahat.` });
}

// Not fetch, which cannot tell how much of an upload has gone.
function send({ method, path, json, form, headers = {} }, key, stop, onSent) {
  return new Promise((resolve, reject) => {
    const exchange = new XMLHttpRequest();
    exchange.open(method, urlOf(path));
    exchange.responseType = "blob";
    if (key) exchange.setRequestHeader("Authorization", `Bearer ${key}`);
    for (const header of Object.entries(headers)) exchange.setRequestHeader(...header);
    if (json) exchange.setRequestHeader("Content-Type", "application/json");
    exchange.upload.onprogress = (event) => onSent?.(event.loaded / event.total);
    exchange.onload = () => resolve(exchange);
    exchange.onerror = () => reject(new Problem({ detail: "The service did not answer. Check that it is running." }));
    exchange.onabort = () => reject(stop.reason);
    stop.addEventListener("abort", () => exchange.abort());
    exchange.send(form ? formData(form) : json && JSON.stringify(json));
  });
}

/** In a form, a list or an object goes as JSON. */
export function formFields(fields) {
  const sent = (value) => (typeof value === "string" || value instanceof File ? value : JSON.stringify(value));
  return Object.entries(fields).map(([name, value]) => [name, sent(value)]);
}

function formData(fields) {
  const data = new FormData();
  for (const [name, value] of formFields(fields)) data.append(name, value);
  return data;
}

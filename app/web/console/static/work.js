// Long work: a progress bar and a cancel button until a dataset or a model is ready.

import { Problem, call, get } from "./api.js";
import { fill, fromTemplate, showView, slots } from "./dom.js";
import { sentenceCase } from "./format.js";
import { attempt } from "./forms.js";

const POLL_SECONDS = 0.3;

/** Posts `request`, follows the work in `form`, and opens its page once it is ready. */
export async function createAndOpen(form, request) {
  const ready = await withProgress(form, request.path, (options) =>
    call({ ...request, path: `${request.path}?wait=0` }, options),
  );
  location.hash = `#/${request.path}/${ready.id}`;
}

/** The resource once it is ready, or null when the page has been left showing why it never will be. */
export async function whenReady(collection, id, titleOf) {
  const resource = await get(`${collection}/${id}`);
  if (resource.status === "ready") return resource;
  const form = showView("unfinished", titleOf(resource)).title.closest("form");
  let ready = null;
  await attempt(form, async () => (ready = await withProgress(form, collection, () => resource)));
  return ready;
}

async function withProgress(form, collection, start) {
  const slot = slots(form).progress;
  const { stage, cancel } = slots(fill(slot, fromTemplate("progress")));
  const upload = new AbortController();
  let cancelled = false;
  let uploading = collection === "datasets";

  function show(words, share) {
    // A screen reader would repeat a status that is set again.
    if (stage.textContent !== words) stage.textContent = words;
    slot.querySelector("progress").value = share;
  }

  function onSent(share) {
    if (uploading) show("Uploading", share);
    uploading &&= share < 1;
  }

  // Once a request has arrived, dropping it would leave its work running with no id to cancel it by.
  cancel.addEventListener("click", () => (uploading ? upload.abort() : (cancelled = true)));
  show("Starting", 0);
  slot.scrollIntoView({ block: "nearest" });
  try {
    let resource = await start({ signal: upload.signal, onSent });
    uploading = false;
    const path = `${collection}/${resource.id}`;
    while (resource.status === "queued" || resource.status === "running") {
      show(sentenceCase(resource.stage ?? resource.status), resource.progress);
      if (cancelled) await call({ method: "POST", path: `${path}/cancel` });
      resource = await get(`${path}?wait=${POLL_SECONDS}`);
    }
    if (resource.status !== "ready") throw new Problem(resource.error ?? { detail: "Cancelled." });
    return resource;
  } finally {
    slot.replaceChildren();
  }
}

// Pictures and downloads. An <img> or a link cannot send the API key, so files are fetched and shown as blobs.

import { Problem, getFile } from "./api.js";
import { element, fill } from "./dom.js";

const BLOB_LIFE_MS = 60_000;

function temporaryUrl(blob) {
  const url = URL.createObjectURL(blob);
  setTimeout(() => URL.revokeObjectURL(url), BLOB_LIFE_MS);
  return url;
}

export async function download(path, name) {
  element("a", { href: temporaryUrl(await getFile(path)), download: name }).click();
}

/** One at a time: the service draws them in turn anyway, and the forms' calls should not queue behind them. */
export async function showPlots(slot, owner, plots) {
  const figures = plots.map(() => element("figure", { class: "card waiting" }));
  fill(slot, figures);
  for (const [place, { name, title, caption, query = "" }] of plots.entries()) {
    const path = `${owner}/plots/${name}`;
    const save = element("button", { type: "button", class: "link", "aria-label": `Download ${title} as PNG` }, "PNG");
    save.addEventListener("click", () => download(`${path}.png${query}`, `${name}.png`));
    try {
      const image = element("img", { src: temporaryUrl(await getFile(`${path}.svg${query}`)), alt: title });
      fill(figures[place], image, element("figcaption", { class: "note" }, element("span", {}, caption), save));
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      fill(figures[place], element("p", { class: "error" }, `${title}: ${error.message}`));
    }
    figures[place].classList.remove("waiting");
  }
}

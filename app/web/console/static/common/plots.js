// Pictures and downloads. An <img> or a link cannot send the API key, so files are fetched and shown as blobs.

import { Problem, getFile } from "./api.js";
import { element, fill, linkButton } from "./dom.js";

const BLOB_LIFE_MS = 60_000;
// Below this, the usual picture's text would come out under 10 pixels.
const NARROW_PIXELS = 470;

function temporaryUrl(blob) {
  const url = URL.createObjectURL(blob);
  setTimeout(() => URL.revokeObjectURL(url), BLOB_LIFE_MS);
  return url;
}

export function save(blob, name) {
  element("a", { href: temporaryUrl(blob), download: name }).click();
}

export async function download(path, name) {
  save(await getFile(path), name);
}

/** One at a time: the service draws them in turn anyway, and the forms' calls should not queue behind them. */
export async function showPlots(slot, owner, plots) {
  const figures = plots.map(() => element("figure", { class: "card waiting" }));
  fill(slot, figures);
  for (const [place, { name, title, caption, query = {} }] of plots.entries()) {
    const path = (format, more) => `${owner}/plots/${name}.${format}?${new URLSearchParams({ ...query, ...more })}`;
    const label = { "aria-label": `Download ${title} as PNG` };
    const png = linkButton("PNG", () => download(path("png"), `${name}.png`), label);
    const size = figures[place].clientWidth < NARROW_PIXELS ? "narrow" : "normal";
    try {
      const image = element("img", { src: temporaryUrl(await getFile(path("svg", { size }))), alt: title });
      fill(figures[place], image, element("figcaption", { class: "note" }, element("span", {}, caption), png));
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      fill(figures[place], element("p", { class: "error" }, `${title}: ${error.message}`));
    }
    figures[place].classList.remove("waiting");
  }
}

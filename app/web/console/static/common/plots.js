// Pictures and downloads. An <img> or a link cannot send the API key, so files are fetched and shown as blobs.

import { Problem, getFile } from "./api.js";
import { element, fill, linkButton } from "./dom.js";
import { showFailure } from "./failure.js";

const BLOB_LIFE_MS = 60_000;
// Below this, the usual picture's text would come out under 10 pixels.
const NARROW_PIXELS = 470;
const FEW = 4;
const FEW_ON_A_PHONE = 2;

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

/** The first few, with a button for the rest. A phone, where they stand under each other, gets fewer. */
export async function showSomePlots(slot, owner, plots) {
  const shown = slot.parentElement.clientWidth < NARROW_PIXELS ? FEW_ON_A_PHONE : FEW;
  if (plots.length <= shown + 1) return showPlots(slot, owner, plots);
  const rest = element("div", { class: "plots" });
  const showRest = () => showPlots(rest, owner, plots.slice(shown)).catch(showFailure);
  slot.after(fill(rest, element("div", {}, linkButton(`Show ${plots.length - shown} more plots`, showRest))));
  await showPlots(slot, owner, plots.slice(0, shown));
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

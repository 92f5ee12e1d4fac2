// Carrying the training form's settings over to a new reading, whose columns may have other names.

import { quoted } from "../common/format.js";

/** The paths to the settings that name one column. */
const OF_ONE_COLUMN = [["target"], ["weight"], ["exposure"], ["cv", "column"], ["inference", "cluster"]];

/** Returns the `settings` for the dataset `after`, and the `changes` that the user must hear of. */
export function carriedOver(earlier, before, after) {
  const [oldNames, newNames] = [before, after].map(({ columns }) => columns.map(({ name }) => name));
  const renamed = new Map();
  const lost = new Set();

  /** A column that is gone is taken to be the new one in its place. Undefined if there is none. */
  function carried(name) {
    if (!oldNames.includes(name) || newNames.includes(name)) return name;
    const successor = newNames[oldNames.indexOf(name)];
    if (oldNames.length !== newNames.length || oldNames.includes(successor)) {
      lost.add(name);
      return undefined;
    }
    renamed.set(name, successor);
    return successor;
  }

  const settings = structuredClone(earlier);
  for (const path of OF_ONE_COLUMN) {
    const parent = path.length > 1 ? settings[path[0]] : settings;
    if (parent?.[path.at(-1)]) parent[path.at(-1)] = carried(parent[path.at(-1)]);
  }
  settings.exclude = settings.exclude?.map(carried).filter(Boolean);
  const directions = Object.entries(settings.monotone ?? {}).map(([name, direction]) => [carried(name), direction]);
  settings.monotone = Object.fromEntries(directions.filter(([name]) => name));

  const pairs = [...renamed].map(([name, successor]) => `“${name}” is now “${successor}”`);
  const changes = [
    pairs.length > 0 && `Your settings have followed the columns to their new names: ${pairs.join(", ")}.`,
    lost.size > 0 && `These columns are gone, and so are your settings for them: ${quoted([...lost])}.`,
  ];
  return { settings, changes: changes.filter(Boolean) };
}

// Which view the address means.

import { abandonCalls, apiKey, isAbandoned } from "./api.js";
import { showDataset } from "./dataset.js";
import { showView } from "./dom.js";
import { showModel } from "./model.js";
import { showModels } from "./model-list.js";
import { showSignIn } from "./sign-in.js";
import { showStart } from "./start.js";

const signOut = document.getElementById("sign-out");

async function route() {
  abandonCalls();
  const [, section = "datasets", id] = location.hash.match(/^#\/(datasets|models)(?:\/(\w[\w:@-]*))?$/) ?? [];
  for (const link of document.querySelectorAll("[data-section]")) {
    link.setAttribute("aria-current", link.dataset.section === section);
  }
  signOut.hidden = !apiKey.get();
  try {
    if (section === "models") await (id ? showModel(id) : showModels());
    else await (id ? showDataset(id) : showStart());
  } catch (error) {
    if (isAbandoned(error) || error.status === 401) return;
    showView("failure", "Not shown").problem.append(error.message);
  }
}

function askForKey() {
  abandonCalls();
  apiKey.forget();
  signOut.hidden = true;
  showSignIn(route);
}

signOut.addEventListener("click", askForKey);
window.addEventListener("key-needed", askForKey);
window.addEventListener("hashchange", route);
route();

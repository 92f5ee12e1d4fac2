// Asking for an API key.

import { Problem, apiKey, call } from "./common/api.js";
import { showView } from "./common/dom.js";
import { onSubmit } from "./common/forms.js";

export function showSignIn(onSignedIn) {
  showView("sign-in", "Sign in");
  const input = document.querySelector("[name=key]");
  input.focus();
  onSubmit(input.form, async () => {
    const key = input.value.trim();
    try {
      await call({ method: "GET", path: "caller" }, { key });
    } catch (error) {
      throw new Problem({ detail: error.message, field: "key" });
    }
    apiKey.set(key);
    onSignedIn();
  });
}

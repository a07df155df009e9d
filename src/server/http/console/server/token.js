// The token that this tab signs in with.

import { $, fill } from "../kit/dom.js";

/** One host may serve several routers, each under a path of its own. */
const KEY = `token ${location.pathname}`;

/** @type {Promise<void> | undefined} */
let asking;

export const token = () => sessionStorage.getItem(KEY);
export const hasToken = () => token() !== null;

export function signOut() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

/** Asks once, however many requests were refused. */
export function askForToken() {
  asking ??= new Promise((resolve) => {
    const [dialog, input] = [$("login", HTMLDialogElement), $("token", HTMLInputElement)];
    fill($("login-error"), hasToken() && "The router does not accept that token.");
    $("login-form").onsubmit = (event) => {
      event.preventDefault();
      const given = input.value.trim();
      if (!given) return fill($("login-error"), "Enter a token. Spaces alone are not one.");
      if (/[^ -~]/.test(given))
        return fill($("login-error"), "A token has only ASCII letters, digits and signs.");
      sessionStorage.setItem(KEY, given);
      input.value = "";
      dialog.close();
    };
    dialog.onclose = () => {
      asking = undefined;
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

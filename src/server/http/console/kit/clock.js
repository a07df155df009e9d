// The router's clock. The browser's own may be wrong, so it only measures how long ago the router last spoke.

let ahead = 0;

/** @param {string} time What the router's clock read as it answered. */
export function setClock(time) {
  ahead = Date.parse(time) - Date.now();
}

/** In milliseconds since 1970. */
export const now = () => Date.now() + ahead;

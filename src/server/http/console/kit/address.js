// Addresses, such as `#/letters?origin=orders`. They are in the hash, so they work under any path of a proxy.

/** @typedef {Record<string, string>} Query */
/** @typedef {{path: string[], query: Query}} Address */

/**
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} [query] Empty values are left out.
 */
export function address(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, `${value}`]] : []));
  return `#/${path}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

/** @returns {Address} */
export function here() {
  // Earlier releases had one page, and kept only the dead letters' filter here.
  if (/^#\w+=/.test(location.hash)) history.replaceState(null, "", `#/letters?${location.hash.slice(1)}`);
  const [path, ...query] = location.hash.slice(1).split("?");
  return {
    path: path.split("/").filter(Boolean),
    query: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

/**
 * Going to where one already is opens that page afresh.
 * @param {string} hash
 */
export function go(hash) {
  if (hash !== location.hash) return location.assign(hash);
  history.replaceState(null, "");
  dispatchEvent(new HashChangeEvent("hashchange"));
}

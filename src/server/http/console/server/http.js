// Requests to the router. Each has a time limit, and each failure becomes a sentence for a person.

import { duration, sentence } from "../kit/words.js";
import { askForToken, token } from "./token.js";

/**
 * @typedef {object} Options
 * @property {number} limit How long the router may be silent, in ms.
 * @property {object} [body] With one, it is a POST.
 * @property {boolean} [changes] Whether it changes something, so that no answer leaves its outcome unknown.
 * @property {AbortSignal} [signal]
 */

const SIGNED_OUT = "Your session has ended. Reload the page to sign in again.";

/** The router, or a proxy before it, has said no. */
export class Refusal extends Error {
  /**
   * @param {string} text
   * @param {number} status
   */
  constructor(text, status) {
    super(text);
    this.status = status;
  }
}

/**
 * The answer's text, as it arrives. If the router wants a token, this asks for one and tries again.
 * @param {string} path
 * @param {Options} options
 * @returns {AsyncGenerator<string>}
 */
export async function* chunks(path, options) {
  const { limit, body, changes, signal } = options;
  const [sent, silence] = [token(), new AbortController()];
  const wait = () => setTimeout(() => silence.abort(), limit);
  let timer = wait();
  try {
    const response = await fetch(`api/${path}`, {
      method: body ? "POST" : "GET",
      headers: {
        ...(sent && { Authorization: `Bearer ${sent}` }),
        ...(body && { "Content-Type": "application/json" }),
      },
      body: JSON.stringify(body),
      // The router never redirects. A proxy does, to its page for signing in.
      redirect: "manual",
      signal: AbortSignal.any(signal ? [silence.signal, signal] : [silence.signal]),
    });
    if (await wantsToken(response)) {
      clearTimeout(timer);
    } else {
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
        clearTimeout(timer);
        timer = wait();
        yield chunk.value;
      }
      return;
    }
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const what = silence.signal.aborted ? `did not answer in ${duration(limit)}` : "does not answer";
    throw new Error(`The router ${what}.${changes ? " It may have been done all the same." : ""}`);
  } finally {
    clearTimeout(timer);
  }
  if (sent === token()) await askForToken();
  yield* chunks(path, options);
}

/**
 * Throws for any other failure.
 * @param {Response} response
 */
async function wantsToken(response) {
  const { ok, status, type, headers } = response;
  if (type === "opaqueredirect" || (ok && headers.get("content-type")?.startsWith("text/html"))) {
    throw new Refusal(SIGNED_OUT, 401);
  }
  if (ok) return false;
  const error = (await response.json().catch(() => null))?.error;
  if (typeof error === "string") {
    if (status === 401) return true;
    throw new Refusal(sentence(error), status);
  }
  // The router always gives a reason, so this is a proxy's answer.
  if (status === 401 || status === 403) throw new Refusal(SIGNED_OUT, status);
  if (status === 413) throw new Refusal("That is too large for the proxy before the router.", status);
  if (status >= 502) throw new Error("the proxy has no answer");
  throw new Refusal(`The answer was HTTP ${status}, with no reason.`, status);
}

/** @type {(path: string, options: Options) => Promise<string>} */
export async function text(path, options) {
  let all = "";
  for await (const chunk of chunks(path, options)) all += chunk;
  return all;
}

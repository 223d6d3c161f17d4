// The service's HTTP API. The browser holds the token and sends it by itself.

// Not document.baseURI: that keeps the user:token@ of the address, and fetch refuses those.
export const BASE = new URL(".", location.origin + location.pathname);

export class ApiError extends Error {
  /** `status` is 0 when no answer came. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function queryString(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const url = (path, parameters = {}) => new URL(path + queryString(parameters), BASE).href;

async function call(address, options, seconds) {
  let response, text;
  try {
    response = await fetch(address, { ...options, signal: AbortSignal.timeout(seconds * 1000) });
    text = await response.text();
  } catch {
    throw new ApiError(0, "The service did not answer.");
  }
  const isJson = text && response.headers.get("Content-Type")?.startsWith("application/json");
  const content = isJson ? JSON.parse(text) : null;
  if (response.ok) return content;
  throw new ApiError(
    response.status,
    content?.detail ?? `The service answered ${response.status}.`,
  );
}

export const get = (path, parameters, seconds = 60) => call(url(path, parameters), {}, seconds);

export function send(method, path, content) {
  const body = content instanceof Blob ? content : JSON.stringify(content);
  return call(url(path), { method, body, headers: { "Content-Type": "application/json" } }, 120);
}

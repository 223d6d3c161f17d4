// Addresses within the console: #/page/id?filter=value

import { queryString } from "./api.js";

export function currentRoute() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, id = ""] = path.split("/");
  return { name, id, query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export const link = (path, query = {}) => `#/${path}${queryString(query)}`;
export const incidentLink = (id) => link(`incidents/${encodeURIComponent(id)}`);

export function go(path, query) {
  location.hash = link(path, query);
}

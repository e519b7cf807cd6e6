// Calls to `rung ui`, which makes them to the RM.

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.locked = status === 401;
    this.outage = status === 503;
  }
}

function cut() {
  throw new Refusal("rung ui has stopped. Run it again, and open the link that it prints.", 503);
}

export async function call(name, request = {}, signal) {
  const headers = { "Rung-Key": localStorage.getItem("key") ?? "" };
  const response = await fetch(`/api/${name}`, { method: "POST", headers, body: JSON.stringify(request), signal }).catch(cut);
  if (!response.ok) throw new Refusal((await response.text().catch(cut)).trim(), response.status);
  return response.json().catch(cut);
}

// optional is for a part of a page whose refusal, such as of another user's logs, should not hide the rest.
export function optional(promise) {
  return promise.catch((error) => {
    if (error instanceof Refusal) return { refused: error.message };
    throw error;
  });
}

// login trades the link's secret for the session's key, and takes it out of the address bar.
export async function login() {
  const secret = location.hash.slice(1);
  if (!secret) return;
  history.replaceState(null, "", location.pathname + location.search);
  const key = await optional(call("Login", secret));
  if (!key.refused) localStorage.setItem("key", key);
}

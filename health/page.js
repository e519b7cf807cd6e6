// Keeps the page current. A reload would end on the browser's error page while the daemon is away, and stay there.
const every = 2000;
let answered = new Date();

async function refresh() {
  try {
    const reply = await fetch(location.pathname, { signal: AbortSignal.timeout(2 * every) });
    if (!reply.ok) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    for (const part of ["header", "main"]) {
      const [shown, next] = [document.querySelector(part), fresh.querySelector(part)];
      if (!shown.isEqualNode(next)) shown.replaceWith(next);
    }
    document.title = fresh.title;
    answered = new Date();
    document.getElementById("away").hidden = true;
  } catch {
    document.title = "No answer · Rung";
    document.getElementById("answered").textContent = answered.toLocaleString();
    document.getElementById("away").hidden = false;
  }
  setTimeout(refresh, every);
}

setTimeout(refresh, every);

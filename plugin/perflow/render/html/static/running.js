// Keeps #running up to date from the address that it names, while the page is in view.

const running = byId("running");
// Each look at a job starts a step in it, so a forgotten page must stop.
let looksLeft = Number(running.dataset.looks);
let lookedAt = running.children.length ? Date.now() : 0;

async function look() {
  if (document.hidden || Date.now() - lookedAt < 1000 * running.dataset.seconds) return;
  if (looksLeft-- <= 0) return byId("paused")?.removeAttribute("hidden");
  lookedAt = Infinity;
  try {
    const page = await (await fetch(running.dataset.from)).text();
    const fresh = new DOMParser().parseFromString(page, "text/html").querySelector("#running, #message");
    running.replaceChildren(...fresh.childNodes);
    if (fresh.id === "message") looksLeft = 0;
  } catch {
    running.textContent = "The server does not answer. Is perflow serve still running?";
  }
  lookedAt = Date.now();
}

look();
setInterval(look, 1000);

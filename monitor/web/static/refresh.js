// Keeps the parts of the page marked data-live up to date. Everything else works without scripts.
const SECONDS = 10;
const parts = (page) => page.querySelectorAll("[data-live]");
const lastSeen = new Map([...parts(document)].map((part) => [part.id, part.innerHTML]));

// Replaces a part's content, and leaves the keyboard, the scrolling and any open list where they were.
function replace(part, fresh) {
  const all = (selector) => [...part.querySelectorAll(selector)];
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const isFocused = (each) => each.tagName === focused.tagName && each.href === focused.href && each.ariaLabel === focused.ariaLabel;
  const scrolled = all(".scroll").map((table) => table.scrollLeft);
  const opened = all("details").map((list) => list.open);
  part.replaceChildren(...fresh.childNodes);
  all(".scroll").forEach((table, number) => (table.scrollLeft = scrolled[number] ?? 0));
  all("details").forEach((list, number) => (list.open = opened[number] ?? false));
  if (focused) all("a, summary, [tabindex]").find(isFocused)?.focus({ preventScroll: true });
}

async function refresh() {
  if (document.hidden) return;
  const warning = document.getElementById("out-of-date");
  try {
    const reply = await fetch(location.href, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(30_000) });
    if (reply.redirected) return location.reload(); // the session has ended
    if (!reply.ok) throw new Error(reply.statusText);
    for (const fresh of parts(new DOMParser().parseFromString(await reply.text(), "text/html"))) {
      const part = document.getElementById(fresh.id);
      if (!part) return location.reload(); // the first results have arrived
      if (lastSeen.get(fresh.id) === fresh.innerHTML) continue;
      lastSeen.set(fresh.id, fresh.innerHTML);
      replace(part, fresh);
    }
    warning.hidden = true;
  } catch {
    warning.hidden = false;
  }
}

setInterval(refresh, SECONDS * 1000);
document.addEventListener("visibilitychange", refresh);

// The server renders the page. This renews its parts, sends the buttons to the API, and steps along timelines.
const RENEW_MS = 5000;
const UNREACHABLE = "SALV does not answer. What is shown may be old.";
const rendered = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
// An address that holds a password can't be fetched, and the browser remembers the password anyway.
const here = location.origin + location.pathname + location.search;

function tell(text, failed) {
  const told = document.getElementById("told");
  told.textContent = text;
  told.classList.toggle("failed", failed);
}

function showLocalTimes() {
  for (const time of document.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

async function renew() {
  const reply = await fetch(here).catch(() => null);
  if (!reply?.ok) return tell(UNREACHABLE, true);
  if (document.getElementById("told").textContent === UNREACHABLE) tell("", false);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const focused = document.activeElement;
  for (const part of page.querySelectorAll("[data-live]")) {
    const shown = document.getElementById(part.id);
    if (!shown || rendered.get(part.id) === part.innerHTML) continue;
    rendered.set(part.id, part.innerHTML);
    shown.replaceWith(part);
  }
  if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
  showLocalTimes();
}

document.addEventListener("click", async (event) => {
  const { post, body, field } = event.target.closest("button[data-post]")?.dataset ?? {};
  if (!post) return;
  try {
    const reply = await fetch(new URL(post, here), {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: body ?? JSON.stringify(field ? { [field]: document.getElementById(field).value } : {}),
    });
    tell((await reply.json()).detail, !reply.ok);
    await renew();
  } catch {
    tell(UNREACHABLE, true);
  }
});

document.addEventListener("keydown", (event) => {
  const mark = event.target.closest(".timeline a");
  const next = mark && !event.altKey && {
    ArrowLeft: mark.previousElementSibling,
    ArrowRight: mark.nextElementSibling,
    Home: mark.parentElement.firstElementChild,
    End: mark.parentElement.lastElementChild,
  }[event.key];
  if (!next) return;
  event.preventDefault();
  for (const other of mark.parentElement.children) other.tabIndex = other === next ? 0 : -1;
  next.focus();
});

async function keepRenewing() {
  if (!document.hidden) await renew().catch(() => tell(UNREACHABLE, true));
  setTimeout(keepRenewing, RENEW_MS);
}

showLocalTimes();
setTimeout(keepRenewing, RENEW_MS);

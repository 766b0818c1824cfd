// On every page: a click is acknowledged at once, and what is still changing stays up to date.

const REFRESH_MS = 2000;
const DOUBLE_CLICK_MS = 3000;

// A form is sent once, however often its button is clicked meanwhile.
document.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (!button || event.defaultPrevented) return;
  if (button.ariaBusy) return event.preventDefault();
  button.ariaBusy = "true";
  setTimeout(() => (button.ariaBusy = null), DOUBLE_CLICK_MS);
});

// Only the [data-live] parts that differ are replaced, so focus, selection and scrolling stay.
function update(part, fresh) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(part, true);
  if (isSelected) return false;
  if (part.innerHTML === fresh.innerHTML) return true;
  const focused = part.contains(document.activeElement) && document.activeElement;
  part.replaceChildren(...fresh.childNodes);
  if (focused) {
    const controls = [...part.querySelectorAll("a, button")];
    const same = controls.find((each) => each.value === focused.value && each.href === focused.href);
    // Focus on another button would let Enter do what nobody chose.
    if (!same) part.tabIndex = -1;
    (same ?? part).focus({ preventScroll: true });
  }
  return true;
}

// Returns whether to ask again.
async function refresh() {
  if (document.hidden) return true;
  const answer = await fetch(location.href, { headers: { Accept: "text/html", "X-Refresh": "1" } });
  if (answer.status >= 500) return true;
  if (answer.redirected || !answer.ok) {
    location.reload(); // signed out, or the study is gone
    return false;
  }
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const isChanging = page.querySelector("[data-changing]") !== null;
  const parts = [...document.querySelectorAll("[data-live]")];
  const updated = parts.map((part) => update(part, page.getElementById(part.id)));
  return isChanging || updated.includes(false);
}

let isChanging = document.querySelector("[data-changing]") !== null;
while (isChanging) {
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
  isChanging = await refresh().catch(() => true); // the node may be restarting
}

// The console's only script. It acknowledges clicks, refreshes changing pages and runs the exam page.

const REFRESH_MS = 2000;
const DOUBLE_CLICK_MS = 3000;
const MAX_ZOOM = 16;
const ZOOM_STEP = 1.5;
const SMALLEST_BOX = 4; // in pixels; anything less was a click

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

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
    const controls = all("a, button", part);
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
  const isChanging = one("[data-changing]", page) !== null;
  const parts = all("[data-live]");
  const updated = parts.map((part) => update(part, page.getElementById(part.id)));
  return isChanging || updated.includes(false);
}

// Zoom, window, LE against REC, drawing, and a key for each [data-key].
// Each view's SVG has the coordinates of its crop's pixels.
function runExamPage() {
  const views = one("#views");
  const svgs = all("svg", views);
  const level = one("#level");
  const width = one("#width");

  // Zoom. The LE and REC images of a view always show the same field.

  const fieldOf = (svg) => svg.getAttribute("viewBox").split(" ").map(Number);
  const wholeFields = new Map(svgs.map((svg) => [svg, fieldOf(svg)]));
  const zoomOf = (svg) => wholeFields.get(svg)[2] / fieldOf(svg)[2];
  const pointAt = (svg, event) =>
    new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());

  function showField(svg, [x, y, across, down]) {
    const [left, top, allAcross, allDown] = wholeFields.get(svg);
    const field = [clamp(x, left, left + allAcross - across), clamp(y, top, top + allDown - down)];
    for (const each of all(`[data-view="${svg.dataset.view}"]`)) {
      each.setAttribute("viewBox", [...field, across, down].join(" "));
      each.classList.toggle("zoomed", zoomOf(each) > 1.001);
    }
  }

  function zoom(svg, factor, point) {
    const [x, y, across, down] = fieldOf(svg);
    const chestWall = svg.closest(".R") ? x + across : x;
    const at = point ?? { x: chestWall, y: y + down / 2 };
    const scale = zoomOf(svg) / clamp(zoomOf(svg) * factor, 1, MAX_ZOOM);
    showField(svg, [at.x + (x - at.x) * scale, at.y + (y - at.y) * scale, across * scale, down * scale]);
  }

  const zoomAll = (factor) => all("[data-role=REC] svg").forEach((svg) => zoom(svg, factor));

  function applyWindow() {
    for (const channel of all(".window > *")) {
      channel.setAttribute("slope", 1 / width.value);
      channel.setAttribute("intercept", 0.5 - level.value / width.value);
    }
  }

  // Drawn lesions. Each list item's data-box is its view's number and x0, y0, x1, y1.

  function paintBoxes() {
    all(".drawn").forEach((group) => group.replaceChildren());
    for (const item of all("[data-box]")) {
      const [view, x, y, right, bottom] = item.dataset.box.split(" ").map(Number);
      for (const group of all(`[data-view="${view}"] .drawn`)) {
        const rect = group.appendChild(document.createElementNS(group.namespaceURI, "rect"));
        const place = { x, y, width: right - x, height: bottom - y };
        Object.entries(place).forEach(([name, value]) => rect.setAttribute(name, value));
      }
    }
  }

  // Each of these begins a drag, and returns what to do as the pointer moves and when it lifts.

  function startBox(svg, event) {
    const from = pointAt(svg, event);
    const image = one("image", svg);
    const item = one("#drawn").appendChild(one("#new-box").content.firstChild.cloneNode(true));
    one("span", item).textContent = svg.dataset.label;
    let isLarge = false;
    const span = (a, b, size) => [Math.min(a, b), Math.max(a, b)].map((end) => clamp(end, 0, size));
    function move(event) {
      const to = pointAt(svg, event);
      const [x0, x1] = span(from.x, to.x, image.width.baseVal.value);
      const [y0, y1] = span(from.y, to.y, image.height.baseVal.value);
      const corners = [x0, y0, x1, y1].map((value) => value.toFixed(1));
      one("input", item).value = item.dataset.box = [svg.dataset.view, ...corners].join(" ");
      isLarge = Math.min(x1 - x0, y1 - y0) >= SMALLEST_BOX;
      paintBoxes();
    }
    function end() {
      if (isLarge) one("#draw").click();
      else item.remove();
      paintBoxes();
    }
    return { move, end };
  }

  function startPan(svg, event) {
    const held = pointAt(svg, event);
    function move(event) {
      const now = pointAt(svg, event);
      const [x, y, ...size] = fieldOf(svg);
      showField(svg, [x + held.x - now.x, y + held.y - now.y, ...size]);
    }
    return { move };
  }

  function startWindow(svg, from) {
    const before = { level: level.valueAsNumber, width: width.valueAsNumber };
    function move(event) {
      level.value = before.level + (event.clientY - from.clientY) / 600;
      width.value = before.width + (event.clientX - from.clientX) / 300;
      applyWindow();
    }
    return { move };
  }

  for (const svg of svgs) {
    let drag = null;
    svg.onpointerdown = (event) => {
      if (drag) return;
      event.preventDefault();
      const withLeftButton = views.classList.contains("drawing") ? startBox : startPan;
      drag = (event.button ? startWindow : withLeftButton)(svg, event);
      svg.setPointerCapture(event.pointerId);
    };
    svg.onpointermove = (event) => drag?.move(event);
    svg.onpointerup = svg.onpointercancel = () => {
      drag?.end?.();
      drag = null;
    };
    svg.onwheel = (event) => {
      event.preventDefault();
      zoom(svg, ZOOM_STEP ** clamp(-event.deltaY / 200, -1, 1), pointAt(svg, event));
    };
    svg.ondblclick = (event) => zoom(svg, svg.matches(".zoomed") ? 0 : 3, pointAt(svg, event));
    svg.oncontextmenu = (event) => event.preventDefault();
  }

  // Tools

  // The LE images load when they are first shown. A black panel must never pass for a normal breast.
  function load(role) {
    for (const image of all(`[data-role=${role}] image`)) {
      if (!image.hasAttribute("href")) image.setAttribute("href", image.dataset.href);
      image.decode().catch(() => (one("#lost").hidden = false));
    }
  }

  function toggles(button, name) {
    if (button) button.onclick = () => (button.ariaPressed = views.classList.toggle(name));
  }

  toggles(one("#draw"), "drawing");
  toggles(one("#hide-marks"), "unmarked");
  level.oninput = width.oninput = applyWindow;
  one("#zoom-in").onclick = () => zoomAll(ZOOM_STEP);
  one("#zoom-out").onclick = () => zoomAll(1 / ZOOM_STEP);
  one("#reset").onclick = () => {
    zoomAll(0);
    [level, width].forEach((input) => (input.value = input.defaultValue));
    applyWindow();
  };
  one("#next-pair").onclick = (event) => {
    const pairs = all(".pair");
    const alone = pairs.some((pair) => pair.hidden) ? pairs.findIndex((pair) => !pair.hidden) : -1;
    const next = pairs[alone + 1];
    pairs.forEach((pair) => (pair.hidden = Boolean(next) && pair !== next));
    event.currentTarget.ariaPressed = Boolean(next);
  };
  for (const button of all("button[data-show]")) {
    button.onclick = () => {
      load("LE");
      views.dataset.show = views.dataset.show === button.dataset.show ? "REC" : button.dataset.show;
      all("button[data-show]").forEach((b) => (b.ariaPressed = b.dataset.show === views.dataset.show));
    };
  }
  one("#drawn")?.addEventListener("click", (event) => {
    event.target.closest("button")?.closest("li").remove();
    paintBoxes();
  });

  // Questions. A key answers the one in hand, and moves on to the next.

  const questions = all("#step fieldset");
  let current = 0;

  function ask(number, preventScroll = false) {
    current = clamp(number, 0, questions.length);
    const question = questions[current];
    const control = question ? (one(":checked", question) ?? one("input", question)) : one(".primary");
    control?.focus({ preventScroll });
  }

  function showVerdicts() {
    for (const mark of all(".mark")) {
      const question = one(`fieldset[data-lesion="${mark.dataset.lesion}"]`);
      mark.classList.toggle("current", question === questions[current]);
      mark.classList.toggle("rejected", Boolean(question && one("[value=reject]:checked", question)));
    }
  }

  questions.forEach((question, number) => {
    question.addEventListener("focusin", () => (current = number));
    question.addEventListener("click", (event) => event.detail && event.target.checked && ask(number + 1, true));
  });
  document.addEventListener("focusin", showVerdicts);
  document.addEventListener("change", showVerdicts);
  // After a click on a tool, Enter still means the step's button.
  all(".tools button, #draw").forEach((tool) => (tool.onmousedown = (event) => event.preventDefault()));

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.toLowerCase();
    const named = (name, root) => root && all("[data-key]", root).find((each) => each.dataset.key === name);
    // A key that is held down must not answer questions that nobody has looked at.
    if (event.repeat && (key.length === 1 || key === "enter") && !"+-".includes(key)) return event.preventDefault();
    const previous = questions[current - 1];
    const given = previous && one(":checked", previous)?.dataset.key[0];
    const answer = named(key, questions[current]);
    const other = named(given + key, previous) ?? named(key, document);
    if (answer) {
      answer.checked = true;
      ask(current + 1);
    } else if (key === "backspace") ask(current - 1);
    else if (other && (other.dataset.key !== key || !other.closest("fieldset"))) other.click();
    else return;
    event.preventDefault();
  });

  load("REC");
  paintBoxes();
  ask(0, true);
}

if (one("#views")) runExamPage();

let isChanging = one("[data-changing]") !== null;
while (isChanging) {
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
  isChanging = await refresh().catch(() => true); // the node may be restarting
}

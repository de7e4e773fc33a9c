// @ts-check
// Live updates and keys. Every page works without them.

const pollEvery = 2000; // ms

/** @param {ParentNode} root @param {string} selector */
const one = (root, selector) => /** @type {HTMLElement | null} */ (root.querySelector(selector));

/** @param {ParentNode} root @param {string} selector */
const all = (root, selector) => /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);

/** @param {string} id @param {boolean} shown */
function showBanner(id, shown) {
  document.getElementById(id)?.toggleAttribute("hidden", !shown);
}

/** @param {string} address */
async function read(address) {
  const response = await fetch(address, { redirect: "error" }); // a redirect is to the sign-in page
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

/**
 * Replaces a part of the page, keeping the focus and what has been typed.
 * @param {HTMLElement} part @param {HTMLElement | null} fresh
 */
function swap(part, fresh) {
  if (!fresh || part.isEqualNode(fresh)) return;
  const focused = part.contains(document.activeElement) ? document.activeElement?.id : "";
  for (const field of part.querySelectorAll("textarea")) fresh.querySelector(`#${field.id}`)?.replaceWith(field);
  part.replaceWith(fresh);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** @param {Document} fresh */
function update(fresh) {
  /** @param {Document} page */
  const revisionOf = (page) => one(page, "[data-revision]")?.dataset.revision;
  // A reviewer must never approve a call that was put before them unannounced.
  const revised = revisionOf(fresh) !== revisionOf(document);
  showBanner("revised", revised);
  if (revised) for (const button of all(document, "#decision button")) button.toggleAttribute("disabled", true);
  for (const part of all(document, revised ? "#folders" : "[data-live]")) swap(part, fresh.getElementById(part.id));
  document.body.dataset.version = fresh.body.dataset.version;
}

async function poll() {
  try {
    if (!document.hidden && (await read("/inbox/version")) !== document.body.dataset.version) {
      update(new DOMParser().parseFromString(await read(location.href), "text/html"));
    }
    showBanner("offline", false);
  } catch {
    showBanner("offline", true);
  }
  setTimeout(poll, pollEvery);
}

/** @param {number} by */
function step(by) {
  const rows = all(document, "a.row");
  rows[Math.max(0, rows.findIndex((row) => row === document.activeElement) + by)]?.focus();
}

/**
 * No key decides anything: "a" and "r" only move to their buttons.
 * @param {KeyboardEvent} event
 */
function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || !(target instanceof HTMLElement)) return;
  if (target.matches("input, textarea")) {
    if (key === "Escape") target.blur();
    return;
  }
  const toFocus = all(document, "[data-focus]").find((element) => element.dataset.focus === key);
  const toPress = all(document, "[data-press]").find((element) => element.dataset.press === key) ?? all(document, "#folders a")[Number(key) - 1];
  if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else if (toFocus) toFocus.focus();
  else if (toPress) toPress.click();
  else return;
  event.preventDefault();
}

/** @param {SubmitEvent} event */
function askForAdvice(event) {
  const message = document.getElementById("message");
  if (event.submitter?.id !== "request-changes" || !(message instanceof HTMLTextAreaElement) || message.value.trim()) return;
  event.preventDefault();
  message.setCustomValidity("Say what should change.");
  message.reportValidity();
  for (const type of ["input", "blur"]) message.addEventListener(type, () => message.setCustomValidity(""), { once: true });
}

if (document.body.dataset.version !== undefined) {
  document.addEventListener("keydown", onKey);
  document.addEventListener("submit", askForAdvice);
  setTimeout(poll, pollEvery);
}

// Steps through runs that are already in the page. See player.rs for what the attributes mean.
"use strict";

const all = (root, selector) => [...root.querySelectorAll(selector)];
const frameOf = (player) => Number(player.dataset.frame ?? player.dataset.last);

// While `asking`, the frame's statement shows and everything else stays as it was before.
function show(player, wanted, asking = false) {
  const frame = Math.max(0, Math.min(wanted, Number(player.dataset.last)));
  const known = asking ? frame - 1 : frame;
  player.dataset.frame = frame;
  player.classList.toggle("asking", asking);
  for (const element of all(player, "[data-from], [data-to]")) {
    const { from = 0, to = Infinity } = element.dataset;
    const isQuestion = asking && Number(from) === frame && element.matches(".asks");
    element.toggleAttribute("hidden", !isQuestion && (known < from || known > to));
    element.classList.toggle("now", Number(from) === frame);
  }
  for (const edge of all(player, "[data-closes]")) edge.classList.toggle("closed", known >= edge.dataset.closes);
  for (const chip of all(player, ".chip")) {
    chip.classList.toggle("ahead", chip.dataset.frame > frame);
    chip.setAttribute("aria-current", Number(chip.dataset.frame) === frame ? "step" : "false");
  }
  const strip = player.querySelector(".strip");
  strip.scrollLeft = all(strip, ".chip")[frame].offsetLeft - strip.clientWidth / 2;
  for (const lanes of all(player, ".lanes")) {
    lanes.scrollTop = lanes.scrollHeight;
    const card = all(lanes, ".moment:not([hidden]) .card").at(-1);
    if (card) lanes.scrollLeft = card.offsetLeft + card.offsetWidth - lanes.clientWidth;
  }
  player.querySelector("[data-go=next]").textContent = asking ? "Reveal" : "Next →";
  player.dispatchEvent(new CustomEvent("stepped", { bubbles: true }));
}

function go(player, where) {
  const frame = frameOf(player);
  if (where !== "next") return show(player, { back: frame - 1, start: 0, end: Infinity }[where]);
  if (player.matches(".asking")) return show(player, frame);
  const verb = player.querySelector(`.chip[data-frame="${frame + 1}"]`)?.dataset.verb;
  show(player, frame + 1, player.querySelector(".guess input").checked && verb !== undefined && verb !== "BEGIN");
}

// Of several players, the one that was last used, or else the first on the screen.
function activePlayer() {
  const isInView = (player) => {
    const box = player.getBoundingClientRect();
    return box.height > 0 && box.bottom > 0 && box.top < innerHeight;
  };
  return [document.activeElement.closest(".player"), ...all(document, ".player")].find((player) => player && isInView(player));
}

function light(edge, isOn) {
  const column = edge.closest(".column");
  if (!column) return;
  const [moments, rows] = [edge.dataset.moments, edge.dataset.rows].map((list) => JSON.parse(list));
  for (const moment of all(column, ".moment")) moment.classList.toggle("lit", isOn && moments.includes(Number(moment.dataset.moment)));
  for (const row of all(column, "[data-row]")) row.classList.toggle("lit", isOn && rows.includes(row.dataset.row));
  column.querySelector(".pointed").textContent = isOn ? edge.dataset.says : "";
  const [lanes, first] = [column.querySelector(".lanes"), column.querySelector(".moment.lit")];
  if (first) lanes.scrollTop = Math.min(lanes.scrollTop, first.offsetTop - lanes.firstElementChild.offsetHeight);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-go], .chip");
  if (button?.dataset.go) go(button.closest(".player"), button.dataset.go);
  else if (button) show(button.closest(".player"), Number(button.dataset.frame));
});

// With the focus left on the box, the next space would untick it instead of stepping.
document.addEventListener("change", ({ target }) => target.matches(".guess input") && target.blur());

document.addEventListener("keydown", (event) => {
  // A presenter's clicker sends Page Down and Page Up.
  const where = { ArrowRight: "next", " ": "next", PageDown: "next", ArrowLeft: "back", PageUp: "back", Home: "start", End: "end" }[event.key];
  const hasOwnUse = event.key === " " ? "input, textarea, select, summary, button:not(.chip)" : "input:not([type=checkbox]), textarea, select";
  const player = activePlayer();
  if (!where || !player || event.target.matches(hasOwnUse) || event.shiftKey || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  go(player, where);
});

for (const [type, isOn] of [["pointerover", true], ["focusin", true], ["pointerout", false], ["focusout", false]]) {
  document.addEventListener(type, ({ target }) => {
    const edge = target.closest(".edge");
    if (edge) light(edge, isOn);
  });
}

const settle = () => all(document, ".report .player").filter((player) => player.offsetParent).forEach((player) => show(player, frameOf(player)));
addEventListener("hashchange", settle);
settle();

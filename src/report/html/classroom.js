// Keeps the address, the editor and the stage in step. The server does all the rendering.
//
// The address is #scenario=NAME or #sql=TEXT, then level=ENGINE:LEVEL for each column, and step=N.
// People keep these links, so the spelling must go on working.
"use strict";

const byId = (id) => document.getElementById(id);
const stagePlayer = () => byId("stage").querySelector(".player");
const currentFrame = () => (stagePlayer() ? frameOf(stagePlayer()) : 0);

// `armed` is false for whatever came in a link, until the user asks for it to run.
let state = { source: null, seats: [], armed: false };
let pending = null;

function address(frame) {
  const fields = new URLSearchParams(state.source);
  state.seats.forEach((seat) => fields.append("level", seat));
  fields.set("step", frame);
  return `#${fields}`;
}

function complain({ error, sql, line }) {
  byId("editor").hidden = byId("error").hidden = false;
  byId("error").textContent = error;
  if (!line) return;
  const [editor, lines] = [byId("sql"), sql.split("\n")];
  const start = lines.slice(0, line - 1).reduce((length, text) => length + text.length + 1, 0);
  editor.value = sql;
  editor.focus();
  editor.setSelectionRange(start, start + lines[line - 1].length);
  editor.scrollTop = (editor.scrollHeight * (line - 4)) / lines.length;
}

// Gives nothing if it fails, or if a later request has overtaken it.
async function ask(path, order) {
  pending?.abort();
  const own = (pending = new AbortController());
  byId("status").textContent = "Working…";
  try {
    const response = await fetch(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(order), signal: own.signal });
    if (response.ok) return await response.json();
    const isOurs = response.headers.get("Content-Type") === "application/json";
    complain(isOurs ? await response.json() : { error: response.status === 413 ? "The classroom takes at most 256 KB of SQL." : await response.text() });
  } catch {
    if (!own.signal.aborted) complain({ error: "The server does not answer. Is isolab serve still running?" });
  } finally {
    if (pending === own) byId("status").textContent = "";
  }
}

// Plays the scenario with these changes, and says whether that worked.
async function play(changes, frame = currentFrame(), { edit, isNewPlace = true } = {}) {
  const next = { ...state, ...changes };
  const answer = await ask("/run", { ...next, edit });
  if (!answer) return false;
  const wasGuessing = stagePlayer()?.querySelector(".guess input").checked ?? false;
  state = { ...next, seats: answer.seats, source: edit ? { sql: answer.sql } : next.source };
  if (isNewPlace) history.pushState(null, "", address(frame));
  byId("sql").value = state.source.sql ?? answer.sql;
  byId("catalogue").value = state.source.scenario ?? "";
  byId("error").hidden = true;
  byId("stage").innerHTML = answer.html;
  stagePlayer().querySelector(".guess input").checked = wasGuessing;
  show(stagePlayer(), frame);
  return true;
}

async function followAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const source = fields.has("sql") ? { sql: fields.get("sql") } : { scenario: fields.get("scenario") ?? "write-skew" };
  const frame = fields.get("step") === "end" ? Infinity : Math.trunc(Number(fields.get("step"))) || 0;
  state = { source, seats: [], armed: false };
  byId("findings").hidden = true;
  byId("sql").value = source.sql ?? "";
  byId("stage").replaceChildren();
  const seats = fields.getAll("level");
  if ((await play({ seats }, frame, { isNewPlace: false })) || seats.length === 0 || byId("error").hidden) return;
  // The link may name an engine that this server lacks. The scenario is still worth showing.
  const error = byId("error").textContent;
  if (await play({}, frame, { isNewPlace: false })) complain({ error });
}

// A session's steps keep their order, so those in the way are pushed along.
async function move(from, to) {
  const sessions = all(stagePlayer(), ".chip.step").map((chip) => chip.dataset.session);
  const order = sessions.map((_, at) => at);
  const span = order.slice(Math.min(from, to), Math.max(from, to) + 1);
  const [own, others] = [true, false].map((isOwn) => span.filter((at) => (sessions[at] === sessions[from]) === isOwn));
  if (to < 0 || others.length === 0) return;
  order.splice(span[0], span.length, ...(to > from ? [...others, ...own] : [...own, ...others]));
  const place = order.indexOf(from);
  const frame = currentFrame() > sessions.length ? Infinity : place + 1;
  if (await play({}, frame, { edit: { reorder: order } })) all(stagePlayer(), ".chip.step")[place].focus();
}

async function load({ dataset: { sql, seat } }) {
  const seats = state.seats.includes(seat) ? state.seats : [seat, ...state.seats.slice(1)];
  await play({ source: { sql }, seats }, Infinity);
}

async function search(path) {
  const answer = await ask(path, state);
  if (!answer) return;
  byId("findings").innerHTML = answer.html;
  byId("findings").hidden = false;
  const first = byId("findings").querySelector(".load");
  if (first && path === "/explore") await load(first);
}

const columnOf = (element) => all(byId("stage"), ".column").indexOf(element.closest(".column"));

const clicks = {
  "#edit": () => (byId("editor").hidden = !byId("editor").hidden),
  "#explore": () => search("/explore"),
  "#advise": () => search("/advise"),
  "#add": () => {
    const offered = all(byId("stage"), ".seat option").map((option) => option.value);
    const later = offered.slice(offered.indexOf(state.seats.at(-1)));
    play({ seats: [...state.seats, [...later, ...offered].find((seat) => !state.seats.includes(seat)) ?? offered[0]] });
  },
  ".remove": (button) => play({ seats: state.seats.toSpliced(columnOf(button), 1) }),
  ".arm": () => play({ armed: true }, currentFrame(), { isNewPlace: false }),
  ".load": load,
  ".close": () => (byId("findings").hidden = true),
};

document.addEventListener("click", ({ target }) => {
  for (const [selector, act] of Object.entries(clicks)) if (target.matches(selector)) act(target);
});

document.addEventListener("change", ({ target }) => {
  if (target.matches(".seat")) play({ seats: state.seats.with(columnOf(target), target.value) });
  if (target.matches("#catalogue")) {
    byId("findings").hidden = true;
    target.blur();
    play({ source: { scenario: target.value }, armed: true }, 0);
  }
});

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (event.target.matches("#editor")) {
    if (await play({ source: { sql: byId("sql").value }, armed: true }, 0)) byId("editor").hidden = byId("findings").hidden = true;
    return;
  }
  const { session, sql } = Object.fromEntries(new FormData(event.target));
  const place = Math.min(currentFrame(), all(stagePlayer(), ".chip.step").length);
  if (await play({}, place + 1, { edit: { insert: { place, session, sql } } })) {
    byId("next").elements.session.value = session;
    byId("next").elements.sql.focus();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("#sql")) byId("editor").requestSubmit();
  const way = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!way || !event.shiftKey || !stagePlayer() || event.target.matches("input, textarea, select")) return;
  const chips = all(stagePlayer(), ".chip.step");
  const from = chips.includes(event.target) ? chips.indexOf(event.target) : currentFrame() - 1;
  const isPassable = (chip, at) => Math.sign(at - from) === way && chip.dataset.session !== chips[from].dataset.session;
  if (chips[from]) move(from, way > 0 ? chips.findIndex(isPassable) : chips.findLastIndex(isPassable));
});

// Pointer events rather than drag and drop, which touch screens lack.
document.addEventListener("pointerdown", (down) => {
  const chip = down.target.closest(".chip.step");
  if (!chip || down.button !== 0) return;
  const chips = all(stagePlayer(), ".chip.step");
  const lefts = chips.map((other) => other.getBoundingClientRect().left);
  const placeOf = (event) => Math.max(0, lefts.findLastIndex((left) => left <= event.clientX));
  const drag = new AbortController();
  const until = { signal: drag.signal };
  const draw = (event) => {
    chip.style.translate = event ? `${event.clientX - down.clientX}px` : "";
    chips.forEach((other, at) => other.classList.toggle("target", Boolean(event) && other !== chip && at === placeOf(event)));
  };
  const end = (event) => {
    drag.abort();
    draw(null);
    if (event.type === "pointerup") move(chips.indexOf(chip), placeOf(event));
  };
  addEventListener("pointermove", draw, until);
  addEventListener("pointerup", end, until);
  addEventListener("pointercancel", end, until);
});

document.addEventListener("stepped", () => history.replaceState(null, "", address(currentFrame())));
addEventListener("popstate", followAddress);
followAddress();

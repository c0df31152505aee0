"use strict";
const $ = (selector) => document.querySelector(selector);
const PHASES = ["preparing", "ready", "teaching", "finishing", "over", "away"];
const ARROWS = { left: "ArrowLeft", right: "ArrowRight", up: "ArrowUp", down: "ArrowDown" };
const SYMBOLS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };
const OTHER_KEYS = "1234567890qwertyuioasdfghjkl";
const REPLACED = 4000;

let socket, state = {}, quitting = false;
let intended = { key: "", since: 0 }; // what the student is about to do, and since when that is shown

const keys = ABOUT.actions.map((name, action) => {
  const spare = name === "coast" && !ABOUT.actions.includes("down") ? "ArrowDown" : undefined;
  const arrow = Object.hasOwn(ARROWS, name) && ABOUT.actions.indexOf(name) === action;
  return arrow ? ARROWS[name] : spare ?? OTHER_KEYS[action];
});

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function send(order, more = {}) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ do: order, ...more }));
}

function advise(action) {
  const reaction_time = (performance.now() - intended.since) / 1000;
  send("advise", { action, view: state.view, reaction_time });
}

function playOrPause() {
  send(isRunning() ? "pause" : "play");
}

function isRunning() {
  return (state.playing && !state.asked) || state.practising;
}

function connect() {
  socket = new WebSocket(`ws://${location.host}/socket${location.search}`);
  socket.onmessage = ({ data }) => {
    const changes = JSON.parse(data);
    state = { ...state, ...changes };
    draw(changes);
  };
  socket.onclose = ({ code }) => {
    const [title, text] = quitting ? ["Thank you", "The results are saved. You can close this tab."]
      : code === REPLACED ? ["The lesson is open in another tab", "Only one tab teaches at a time."]
      : ["The lesson has stopped", "Nothing is lost. Run the same command again, and open the address that it prints."];
    $("#away h2").textContent = title;
    $("#away p").textContent = text;
    $("#return").hidden = code !== REPLACED;
    state.phase = "away";
    showPhase();
  };
}

function showPhase() {
  for (const phase of PHASES) $(`#${phase}`).hidden = phase !== state.phase;
  const first = { ready: "#participant", teaching: "#stage", over: "#verdict", away: "#return" };
  if (first[state.phase]) $(first[state.phase]).focus({ preventScroll: true });
}

function draw(changes) {
  if ("picture" in changes) {
    for (const picture of [$("#picture"), $("#first-picture")]) {
      picture.hidden = !state.picture;
      if (state.picture && (picture.id === "picture" || state.phase === "ready")) picture.src = state.picture;
    }
  }
  if (state.moment) drawMoment(state.moment);
  if ("advice" in changes) drawAdvice(state.advice);
  if ("episodes" in changes || "unadvised" in changes) drawCurves();
  if (state.phase === "over") drawOutcome(state.outcome);
  if ("phase" in changes) showPhase();
}

function drawMoment(moment) {
  const [episode, step] = moment.place;
  const shows = moment.open && !state.practising;
  const key = `${episode} ${moment.announced} ${state.asked && step}`;
  if (key !== intended.key) intended = { key, since: performance.now() };
  $("#place").textContent = `Episode ${episode + 1}, step ${step}`;
  $("#intention").textContent = shows ? `About to choose: ${ABOUT.actions[moment.announced]}`
    : moment.ended ? `The episode took ${step} steps`
    : moment.remaining ? "Playing by itself" : "No advice left: let it practise or finish";
  $("#actions").childNodes.forEach((button, action) => {
    button.classList.toggle("intended", shows && action === moment.announced);
    button.setAttribute("aria-disabled", !(shows && moment.allowed[action]));
  });
  const banner = $("#banner");
  banner.textContent = state.asked ? `It asks for advice. ${state.asked}`
    : state.practising ? "Practising at full speed" : "Paused";
  banner.hidden = state.playing && !state.asked && !state.practising;
  banner.className = state.asked ? "asked" : "";
  $("#play span").textContent = state.asked ? "Skip" : isRunning() ? "Pause" : "Play";
  $("#speed").textContent = `${state.speed} steps/s`;
  if ($("#notice").textContent !== state.notice) $("#notice").textContent = state.notice;
  $("#left").textContent = `${moment.remaining} of ${ABOUT.budget}`;
  const pieces = $("#pieces").childNodes;
  pieces.forEach((piece, n) => piece.classList.toggle("unspent", n < (moment.remaining / ABOUT.budget) * pieces.length));
  $("#played").value = moment.played;
  $("#numbers").hidden = Boolean(state.picture);
  $("#numbers").replaceChildren(...(state.picture ? [] : moment.state).map((value, n) => {
    const pair = element("div");
    pair.append(element("dt", ABOUT.names[n] ?? `state[${n}]`), element("dd", +value.toPrecision(3)));
    return pair;
  }));
}

function drawAdvice(advice) {
  $("#latest").hidden = !advice;
  if (!advice) return;
  const [episode, step] = advice.place, picture = $("#latest img");
  picture.hidden = !advice.picture;
  if (advice.picture) picture.src = advice.picture;
  const instead = advice.instead === advice.action ? "" : ` in place of ${advice.instead}`;
  $("#latest p").textContent = `You advised ${advice.action}${instead}, at step ${step} of episode ${episode + 1}.`;
  $("#stage").classList.add("advised");
  setTimeout(() => $("#stage").classList.remove("advised"), 250);
}

function drawCurves() {
  const all = [...state.unadvised, ...state.episodes];
  const bySteps = all.every(([steps, reward]) => Math.abs(steps + reward) <= 1);
  const value = (episode) => episode[bySteps ? 0 : 1];
  $("#curve-title").textContent = bySteps ? "Steps an episode (lower is better)" : "Reward an episode";
  const low = all.reduce((least, own) => Math.min(least, value(own)), 0);
  const high = all.reduce((most, own) => Math.max(most, value(own)), low + 1e-9);
  const count = Math.max(state.unadvised.length, state.episodes.length, 2);
  const place = (own, n) => [44 + (270 * n) / (count - 1), 130 - (122 * (value(own) - low)) / (high - low)];
  const shape = (tag, attributes, text = "") => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, given] of Object.entries(attributes)) made.setAttribute(name, given);
    return Object.assign(made, { textContent: text });
  };
  const label = (x, y, text, anchor = "end") => shape("text", { x, y, "text-anchor": anchor }, text);
  const [cx, cy] = state.episodes.map(place).at(-1) ?? [-9, -9];
  $("#curve").replaceChildren(
    shape("polyline", { class: "axis", points: "44,8 44,130 314,130" }),
    shape("polyline", { class: "unadvised", points: state.unadvised.map(place).join(" ") }),
    shape("polyline", { class: "advised", points: state.episodes.map(place).join(" ") }),
    shape("circle", { cx, cy, r: 3.5 }),
    label(39, 12, +high.toPrecision(3)), label(39, 133, +low.toPrecision(3)),
    label(44, 146, "Episode 1", "start"), label(314, 146, count),
  );
}

function drawOutcome({ measure, rows, participant }) {
  const bySteps = measure.endsWith("steps");
  const [yours, alone] = ["person", "none"].map((kind) => rows.find((row) => row.kind === kind));
  const gain = (yours.value - alone.value) * (bySteps ? -1 : 1);
  $("#verdict").textContent = gain > 0 ? "Your student did better than with no advice"
    : gain < 0 ? "Your student did worse than with no advice" : "Your student did as it does with no advice";
  $("#unit").textContent = bySteps ? "Steps an episode" : "Reward an episode";
  $("#measure").textContent = `${measure.startsWith("unaided") ? "Each student was tested alone throughout its session"
    : "These are the means of the session's episodes"}. ${bySteps ? "Lower" : "Higher"} is better.`;
  const others = rows.filter((row) => row !== yours && row !== alone);
  $("#over tbody").replaceChildren(...[yours, ...others, alone].map((row) => {
    const line = element("tr", "", row === yours ? "person" : "");
    const name = row === yours ? `You (participant ${participant})` : row === alone ? "No advice"
      : row.kind === "external" ? `The program “${row.name}”` : `The built-in teacher “${row.name}”`;
    line.append(element("td", name), element("td", row.advice), element("td", row.value?.toFixed(1) ?? ""));
    return line;
  }));
}

function onKey(event) {
  if (state.phase !== "teaching" || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const action = keys.indexOf(key);
  const control = { " ": playOrPause, ".": () => send("step"), p: () => send("practise"),
    "+": () => send("faster"), "=": () => send("faster"), "-": () => send("slower") }[key];
  // Space never presses the button that has the focus, which could be one that spends advice.
  if (action >= 0 || control || (key === "Enter" && event.repeat)) event.preventDefault();
  if (event.type !== "keydown" || (event.repeat && key !== ".")) return;
  if (action >= 0) advise(action);
  else control?.();
}

ABOUT.actions.forEach((name, action) => {
  const button = element("button", name), key = SYMBOLS[keys[action]] ?? keys[action]?.toUpperCase();
  if (key) button.append(element("kbd", key));
  if (key) $("#key-list").append(name, element("kbd", key));
  button.onclick = () => advise(action);
  $("#actions").append(button);
});
for (let n = 0; n < Math.min(ABOUT.budget, 50); n++) $("#pieces").append(element("span"));
for (const order of ["step", "practise", "finish", "slower", "faster", "next"]) $(`#${order}`).onclick = () => send(order);
for (const picture of [$("#picture"), $("#first-picture")]) {
  picture.onload = () => picture.classList.toggle("blocky", picture.naturalWidth < 200);
}
$("#play").onclick = playOrPause;
$("#quit").onclick = () => { quitting = true; send("quit"); };
$("#return").onclick = connect;
$("#report").href = `/report${location.search}`;
$("#start").onsubmit = (event) => {
  event.preventDefault();
  send("start", { participant: $("#participant").value });
  $("#participant").value = "";
};
document.onkeydown = document.onkeyup = onKey;
document.onvisibilitychange = () => document.hidden && !state.practising && send("pause");
connect();

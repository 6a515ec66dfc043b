// The URL's fragment holds all state. Text from the model enters the page only as text nodes and
// attribute values, never as markup.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const { speed, texts, vertices } = report;
const timed = !speed.missing;
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const most = (items, value) => items.reduce((top, item) => Math.max(top, value(item)), -Infinity);

const kernels = new Map(report.kernels.map((kernel) => [kernel.name, { ...kernel, calls: [] }]));
const ANCHOR = /conv|gemm|matmul|pool/i;
const layers = new Set(report.nodes.filter((node) => ANCHOR.test(node.op)).map((node) => node.name));
const calls = vertices.filter((vertex) => vertex.kind === "call");
calls.forEach((call, index) => {
  call.index = index;
  call.kernel = kernels.get(call.name);
  call.label = call.nodes.find((name) => layers.has(name)) ?? call.nodes[0] ?? `call ${index}`;
  call.seconds = timed ? speed.seconds[index] : 0;
  call.device = report.devices[index];
  call.cost = speed.costs?.[index];
  call.kernel.calls.push(call);
});
for (const pass of report.passes) pass.changes = new Map(pass.changes);
const totalSeconds = sum(calls, (call) => call.seconds);

const PANES = new Map([
  ["onnx", "ONNX"], ["relay", "Relay"], ["te", "TE"], ["schedule", "Schedule"],
  ["tir", "TIR"], ["vta", "VTA"], ["low-tir", "Low TIR"], ["ll", "LLVM IR"],
  ["cu", "CUDA C"], ["asm", "Assembly"],
]);
if (!report.vta) PANES.delete("vta");
PANES.delete(report.gpu === "cuda" ? "ll" : "cu");
const UPPER_PANES = ["onnx", "relay", "te", "schedule"];
const DEFAULT_PANES = { cpu: "onnx,relay,te,schedule,tir,ll,cu,asm", vta: "onnx,relay,te,schedule,tir,vta" };
const STAGES = { FUSED: "to-fused", TE: "to-te", TIR: "to-tir", VTA: "to-vta", LOW_TIR: "to-low-tir", LLVM: "to LLVM" };

// Elements

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") node.addEventListener("click", value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const span = (kind, ...children) => html("span", { class: kind }, ...children);
const note = (text) => html("p", { class: "note" }, text);
const put = (id, ...children) => {
  byId(id).replaceChildren();
  fill(byId(id), {}, children);
};
const toggle = (label, pressed, change) =>
  html("button", { "aria-pressed": pressed, onclick: () => go(change) }, label);
const pane = (key, title, remark, body, ...tools) =>
  html("section", { class: "pane", "data-pane": key },
    html("h3", {}, title, span("faint", remark), ...tools), html("div", { class: "scroll" }, body));

// Figures

const digits = (value) => (value >= 100 ? value.toFixed(0) : value.toPrecision(3));
const percent = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const duration = (s) => (s >= 1 ? `${digits(s)} s` : s >= 1e-3 ? `${digits(s * 1e3)} ms` : `${digits(s * 1e6)} µs`);
function scaled(value, unit) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  return power ? `${digits(value / 1000 ** power)} ${" kMGT"[power]}${unit}` : `${value} ${unit}`;
}
const figure = (name, value, title = "", share = null) =>
  html("div", { title }, html("dt", {}, name), html("dd", {}, value,
    share !== null && span("meter", html("i", { style: { width: percent(Math.min(share, 1)) } }))));

function speedFigures(flops, seconds, cost) {
  if (report.vta) {
    return [
      timed && figure("time", duration(seconds), "Modelled on VTA, and measured on this machine for the CPU"),
      ...(cost ? costFigures(cost) : []),
    ];
  }
  const rated = timed && flops > 0 && seconds > 0;
  const rate = flops / seconds;
  return [
    flops !== null && figure("work", scaled(flops, "FLOP"), "As the tensor expressions compute it, spare lanes included"),
    timed && figure("time", duration(seconds), `Each call's median over ${speed.runs} runs`),
    rated && figure("GFLOP/s", digits(rate / 1e9)),
    rated && speed.peak && figure("of peak", percent(rate / speed.peak), "Of the measured float32 peak", rate / speed.peak),
  ];
}

// Listings

const TOKEN_KINDS = ["label", "value", "string", "type", "op", "keyword", "number"];
const tokens = (op, value) => new RegExp([
  /(^\S+:$|@"[^"]*"|@[\w.]+|\.?LBB\w+)/,
  value,
  /("(?:[^"\\]|\\.)*")/,
  /((?:![\w.]+|vector)<[^>]*>|<\d+ x \w+>|\b(?:f32|f64|u?i\d+|index|ptr|float|double|void)\b)/,
  op,
  /\b(parallel|unroll|vectorize|reduce|combine|lane|else)\b/,
  /(\$?-?\b\d[\w.]*(?:[+-]\d+)?)/,
].map((part) => part.source).join("|"), "g");
const SYNTAX = {
  mlir: tokens(/\b((?:relay|te|tir|vta|arith|math|func)\.\w+)/, /(%[\w.]+)/),
  ll: tokens(/((?<=^  |= )[a-z]\w*|^define)/, /(%"[^"]*"|%[\w.]+)/),
  asm: tokens(/((?<=^  )[a-z][\w.]*)/, /(%\w+|\b[xwvqds]\d+(?:\.\w+)?\b)/),
};
const FMA = /tir\.muladd|call .*fmuladd|^  (vfn?m(add|sub)|fmla|fmadd)/;
const CHUNK_LINES = 64;
const LINE_HEIGHT = 16;

function highlighted(text, syntax) {
  const parts = [];
  let position = 0;
  for (const match of text.matchAll(syntax)) {
    const kind = TOKEN_KINDS[match.slice(1).findIndex(Boolean)];
    parts.push(text.slice(position, match.index), span(kind, match[0]));
    position = match.index + match[0].length;
  }
  return [...parts, text.slice(position)];
}

// Lines get their elements when they near the view, so a listing of any length shows at once.
const unfilled = new WeakMap();
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    watcher.unobserve(target);
    unfilled.get(target)?.();
    unfilled.delete(target);
  }
}, { scrollMargin: "600px" });

function listing(lines) {
  const width = `${most(lines, (line) => line.text.length) + 8}ch`;
  const code = html("div", { class: "code", style: { width } });
  for (let start = 0; start < lines.length; start += CHUNK_LINES) {
    const own = lines.slice(start, start + CHUNK_LINES);
    const chunk = html("div", { class: "chunk", style: { height: `${own.length * LINE_HEIGHT}px` } });
    const draw = () => fill(chunk, {}, own.map(({ text, mark, kind, syntax }) =>
      html("div", { class: kind, "data-line": mark }, syntax ? highlighted(text, syntax) : text)));
    if (start === 0) draw();
    else {
      unfilled.set(chunk, draw);
      watcher.observe(chunk);
    }
    code.append(chunk);
  }
  return code;
}

const linesOf = (number) => (texts[number] ? texts[number].split("\n") : []);

function diff(change, syntaxAfter) {
  const CONTEXT = 3;
  const [before, after] = [linesOf(change.before), linesOf(change.after)];
  const lines = [];
  const add = (source, from, to, kind, mark, syntax) => {
    for (let k = from; k < to; k++) lines.push({ text: source[k], kind, mark: mark ?? k + 1, syntax });
  };
  const unchanged = (from, to) => {
    const head = from === 0 ? from : from + CONTEXT;
    const tail = to === after.length ? to : to - CONTEXT;
    if (tail - head < 2) return add(after, from, to, "", null, syntaxAfter);
    add(after, from, head, "", null, syntaxAfter);
    lines.push({ text: plural(tail - head, "unchanged line"), kind: "gap", mark: "⋯" });
    add(after, tail, to, "", null, syntaxAfter);
  };
  let position = 0;
  for (const [a, b, c, d] of change.hunks) {
    unchanged(position, c);
    add(before, a, b, "removed", "−", SYNTAX.mlir);
    add(after, c, d, "added", "+", syntaxAfter);
    position = d;
  }
  unchanged(position, after.length);
  return listing(lines);
}

// The chosen kernel

function onnxNodes(call) {
  if (!call.nodes.length) return note("No ONNX node is recorded for this call.");
  return call.nodes.flatMap((name) => {
    const found = report.nodes.filter((node) => node.name === name);
    return (found.length ? found : [{ op: "", fields: [] }]).map(({ op, fields }) =>
      html("div", { class: "node" }, span("op", op), " ", html("b", {}, name),
        fields.map(([key, value]) => html("p", {}, span("faint", `${key} `), value))));
  });
}

function levelPane(key, call, alone) {
  const zoom = html("button", {
    title: alone ? "Show all levels" : "Show only this level",
    onclick: () => go({ show: alone ? null : key }),
  }, alone ? "all" : "only");
  if (key === "onnx") return pane(key, "ONNX", plural(call.nodes.length, "node"), onnxNodes(call), zoom);
  const syntax = SYNTAX[key] ?? SYNTAX.mlir;
  const lines = linesOf(call.kernel.code[key]).map((text, k) =>
    ({ text, mark: k + 1, kind: FMA.test(text) ? "fma" : "", syntax }));
  const body = lines.length ? listing(lines) : note("The kernel has nothing at this level.");
  const fmas = lines.filter((line) => line.kind);
  const nextFma = () => {
    const { scrollTop, clientHeight, scrollHeight } = body.parentNode;
    const bottom = scrollTop + clientHeight;
    const below = bottom < scrollHeight - 1 && fmas.find((line) => line.mark * LINE_HEIGHT > bottom);
    body.parentNode.scrollTop = ((below || fmas[0]).mark - 4) * LINE_HEIGHT;
  };
  const jump = fmas.length > 0 &&
    html("button", { title: "Go to the next multiply-add", onclick: nextFma }, `${fmas.length} FMA ↓`);
  return pane(key, PANES.get(key), plural(lines.length, "line"), body, jump, zoom);
}

function showLevels(state, call) {
  const asked = (state.get("show") ?? DEFAULT_PANES[call.device]).split(",");
  const shown = [...PANES.keys()].filter((key) => asked.includes(key));
  put("choices", [...PANES].map(([key, title]) => {
    const on = shown.includes(key);
    return toggle(title, on, { show: (on ? shown.filter((k) => k !== key) : [...shown, key]).join() });
  }));
  const rows = shown.length <= 3 ? [shown]
    : [true, false].map((upper) => shown.filter((key) => UPPER_PANES.includes(key) === upper));
  put("content", rows.filter((keys) => keys.length).map((keys) =>
    html("div", { class: "row" }, keys.map((key) => levelPane(key, call, shown.length === 1)))));
}

function countsTable(counts) {
  const size = ([, before, after]) => Math.abs(after - before);
  return html("table", {},
    html("thead", {}, html("tr", {}, ["op", "before", "after"].map((name) => html("th", {}, name)))),
    counts.toSorted((a, b) => size(b) - size(a)).map(([name, before, after]) =>
      html("tr", { class: after > before ? "more" : after < before ? "fewer" : "idle" },
        [name, `${before}`, `${after}`].map((cell) => html("td", { title: name }, cell)))));
}

function showPasses(state, call) {
  const ofGraph = !call || state.get("scope") === "graph";
  const [owner, subject] = ofGraph ? [report.graphOwner, "the graph"] : [call.name, "this kernel"];
  const { passes } = report;
  const chosen = passes[Number(state.get("pass") ?? NaN)] ??
    passes.find((pass) => pass.changes.has(owner)) ?? passes[0];
  put("choices", toggle("This kernel", !ofGraph, { scope: null, pass: null }),
    toggle("The graph", ofGraph, { scope: "graph", pass: null }));
  const items = passes.flatMap((pass, index) => {
    const change = pass.changes.get(owner);
    const total = (side) => sum(change.counts, (count) => count[side]);
    return [
      pass.towards !== passes[index - 1]?.towards && html("div", { class: "stage" }, STAGES[pass.towards]),
      html("button", {
        class: `item${change ? "" : " idle"}${pass === chosen ? " chosen" : ""}`,
        onclick: () => go({ pass: index }),
      }, span("", pass.name), span("", change ? `${total(1)} → ${total(2)}` : "·")),
    ];
  });
  const change = chosen.changes.get(owner);
  const syntax = chosen.name === "emit-llvm" ? SYNTAX.ll : SYNTAX.mlir;
  const scrolled = document.querySelector('[data-pane="passes"] .scroll')?.scrollTop ?? 0;
  put("content", html("div", { class: "row" },
    pane("passes", "Passes", `ops in ${subject}`, items),
    pane("diff", chosen.name, chosen.summary,
      change ? diff(change, syntax) : note(`This pass did not change ${subject}.`)),
    change && pane("counts", "Op counts", "", countsTable(change.counts))));
  document.querySelector('[data-pane="passes"] .scroll').scrollTop = scrolled;
}

function showKernel(call) {
  if (!call) return put("kernel", note("This model calls no kernel."));
  const { kernel } = call;
  put("kernel",
    html("div", {}, html("h2", {}, kernel.name),
      html("div", { class: "calls" }, kernel.calls.map((other) =>
        html("button", { class: other === call ? "chip chosen" : "chip", onclick: () => choose(other) }, other.label)))),
    html("dl", { class: "figures" }, report.vta && figure("device", call.device), figure("result", call.type),
      speedFigures(kernel.flops, call.seconds, call.cost),
      timed && figure("of the run", percent(call.seconds / totalSeconds))));
}

// The whole model

const BOX = { width: report.boxWidth, height: 58, pitch: 94, padding: 8, letter: 6.05 };
const shortened = (text, room) => {
  const letters = [...text];
  return letters.length > room ? `…${letters.slice(1 - room).join("")}` : text;
};

function pills(fused) {
  // When they do not all fit, the ops before the anchor are the first to go.
  const anchor = fused.findIndex((op) => ANCHOR.test(op));
  const crowded = sum(fused, (op) => op.length * BOX.letter + 11) > BOX.width - 2 * BOX.padding;
  const ops = crowded && anchor > 0 ? [`+${anchor}`, ...fused.slice(anchor)] : fused;
  const parts = [];
  let x = BOX.padding;
  for (const [index, op] of ops.entries()) {
    const spare = index === ops.length - 1 ? BOX.padding : 28;
    const fits = x + op.length * BOX.letter + 8 <= BOX.width - spare;
    const text = fits ? op : `+${ops.length - index}`;
    const width = text.length * BOX.letter + 8;
    parts.push(svg("rect", { class: "pill", x, y: 22, width, height: 15, rx: 4 }),
      svg("text", { class: "op", x: x + 4, y: 33 }, text));
    x += width + 3;
    if (!fits) break;
  }
  return parts;
}

function drawVertex(vertex, slowest) {
  const { width, height, padding } = BOX;
  const place = { class: vertex.kind, transform: `translate(${vertex.x - width / 2} ${vertex.row * BOX.pitch})` };
  const box = svg("rect", { class: "box", width, height, rx: vertex.kernel ? 7 : height / 2 });
  const title = svg("title", {}, [vertex.name, vertex.kernel?.ops.join(", ") ?? vertex.kind, ...vertex.nodes].join("\n"));
  if (!vertex.kernel) {
    const centred = (kind, y, text) => svg("text", { class: kind, x: width / 2, y, "text-anchor": "middle" }, text);
    return svg("g", place, title, box, centred("name", 26, shortened(vertex.name, 25)),
      centred("faint", 41, shortened(`${vertex.kind} ${vertex.type}`, 32)));
  }
  return svg("g", { ...place, onclick: () => choose(vertex) }, title, box,
    svg("text", { class: "name", x: padding, y: 16 }, shortened(vertex.label, timed ? 20 : 27)),
    pills(vertex.kernel.ops),
    svg("text", { class: "faint", x: padding, y: 49 }, shortened(vertex.type, vertex.device === "vta" ? 28 : 33)),
    vertex.device === "vta" && svg("text", { class: "device", x: width - padding, y: 49, "text-anchor": "end" }, "VTA"),
    timed && [
      svg("text", { class: "heat", x: width - padding, y: 16, "text-anchor": "end" }, duration(vertex.seconds)),
      svg("rect", { class: "heat", x: padding, y: 53, height: 2, width: (width - 2 * padding) * vertex.seconds / slowest }),
    ]);
}

function drawEdge(edge) {
  const [source, target] = [vertices[edge.source], vertices[edge.target]];
  const gap = BOX.pitch - BOX.height;
  // An edge meets a box on the side that it comes from, so that two edges never share a point.
  const port = (vertex, x) => vertex.x + 0.4 * BOX.width * Math.tanh((x - vertex.x) / BOX.width * 1.5);
  const [from, to] = [port(source, edge.lane ?? target.x), port(target, edge.lane ?? source.x)];
  const [top, end] = [source.row * BOX.pitch + BOX.height, target.row * BOX.pitch - 1];
  const bend = (x0, y0, x1, y1) => `C${x0} ${y0 + gap / 2} ${x1} ${y1 - gap / 2} ${x1} ${y1}`;
  const route = edge.lane === null ? bend(from, top, to, end - 4)
    : `${bend(from, top, edge.lane, top + gap)}V${end - gap}${bend(edge.lane, end - gap, to, end - 4)}`;
  return svg("path", { class: "edge", d: `M${from} ${top}${route}V${end}m-3.5 -5l3.5 5l3.5 -5` });
}

function drawGraph() {
  const lanes = report.edges.filter((edge) => edge.lane !== null).map((edge) => edge.lane);
  const xs = [...lanes, ...vertices.flatMap(({ x }) => [x - BOX.width / 2, x + BOX.width / 2])];
  const left = -most(xs, (x) => -x) - 12;
  const width = most(xs, (x) => x) + 12 - left;
  const height = most(vertices, (vertex) => vertex.row) * BOX.pitch + BOX.height + 24;
  const slowest = most(calls, (call) => call.seconds);
  byId("graph").parentNode.style.setProperty("--graph-width", `${0.75 * width + 16}px`);
  put("graph", svg("svg", {
    viewBox: `${left} -8 ${width} ${height}`,
    style: { width: `clamp(${0.75 * width}px, 100%, ${1.15 * width}px)` },
  }, report.edges.map((edge) => (edge.element = drawEdge(edge))),
  vertices.map((vertex) => (vertex.element = drawVertex(vertex, slowest)))));
}

function drawTable() {
  const seconds = (kernel) => sum(kernel.calls, (call) => call.seconds);
  const work = (kernel) => kernel.flops * kernel.calls.length;
  const cost = timed ? seconds : work;
  const rates = report.vta ? ["device", "GEMM"] : ["GFLOP/s", "peak"];
  const heads = ["kernel", "calls", ...(timed ? ["time", ...rates] : ["work"])];
  const rows = [...kernels.values()].sort((a, b) => cost(b) - cost(a)).map((kernel) => {
    const rate = work(kernel) / seconds(kernel);
    const [first] = kernel.calls;
    const rated = report.vta ? [first.device, first.cost ? percent(first.cost.utilisation) : ""]
      : rate ? [digits(rate / 1e9), speed.peak ? percent(rate / speed.peak) : ""] : ["", ""];
    const cells = timed
      ? [duration(seconds(kernel)), ...rated]
      : [kernel.flops === null ? "" : scaled(work(kernel), "FLOP")];
    return (kernel.element = html("tr", { title: kernel.name, onclick: () => choose(kernel.calls[0]) },
      [kernel.name.replace(/^fused_/, ""), `${kernel.calls.length}`, ...cells].map((cell) => html("td", {}, cell))));
  });
  put("table", html("table", {},
    html("thead", {}, html("tr", {}, heads.map((head) => html("th", {}, head)))), html("tbody", {}, rows)));
}

function drawSummary() {
  document.title = `${report.model} · Stepwell`;
  put("model", report.model);
  put("settings", [`${report.target} (${report.processor})`, `-O${report.optLevel}`,
    timed && !report.gpu && plural(speed.threads, "thread"), `Stepwell ${report.version}`].filter(Boolean).join(" · "));
  const counted = report.kernels.every((kernel) => kernel.flops !== null);
  put("totals", figure("kernels", `${kernels.size}`), figure("calls", `${calls.length}`),
    figure("parameters", scaled(report.memory.params, "B")),
    figure("workspace", scaled(report.memory.workspace, "B")),
    speedFigures(counted ? sum(calls, (call) => call.kernel.flops) : null, totalSeconds, totalCost()),
    speed.peak && figure("peak GFLOP/s", digits(speed.peak / 1e9), "Measured with float32 multiply-adds in registers"));
  put("timeline", timed ? calls.map((call) => (call.slice = html("button", {
    title: `${call.label}\n${call.name}\n${duration(call.seconds)}`,
    class: call.device,
    tabindex: -1,
    style: { flexGrow: 1000 * call.seconds / totalSeconds },
    onclick: () => choose(call),
  }))) : note(`No times. ${speed.missing}`));
}

function showMatches(query, chosen) {
  const matches = (name) => name.toLowerCase().includes(query.toLowerCase());
  const found = new Set(calls.filter((call) => matches(call.name) || call.nodes.some(matches)));
  for (const call of calls) call.element.classList.toggle("unmatched", !found.has(call));
  byId("matches").hidden = !query;
  if (!query) return put("matches");
  const placed = new Set(calls.flatMap((call) => call.nodes));
  const gone = report.nodes.filter((node) => matches(node.name) && !placed.has(node.name));
  put("matches",
    [...found].map((call) => html("button", { class: call === chosen ? "item chosen" : "item", onclick: () => choose(call) },
      span("", call.nodes.find(matches) ?? call.label), span("faint", call.name))),
    gone.map((node) => html("div", { class: "item idle", title: "It was folded or merged, or is a view" },
      span("", node.name), span("", "in no kernel"))),
    !found.size && !gone.length && note("No kernel or ONNX node has such a name."));
}

function markChosen(chosen) {
  for (const call of calls) {
    for (const element of [call.element, call.slice]) {
      element?.classList.toggle("chosen", call === chosen);
      element?.classList.toggle("sibling", call.kernel === chosen.kernel);
    }
  }
  for (const kernel of kernels.values()) kernel.element.classList.toggle("chosen", kernel === chosen.kernel);
  for (const { element, source, target } of report.edges) {
    element.classList.toggle("chosen", vertices[source] === chosen || vertices[target] === chosen);
  }
  if (!chosen) return;
  const [box, view] = [chosen.element, byId("graph")].map((element) => element.getBoundingClientRect());
  if (box.top < view.top || box.bottom > view.bottom) {
    byId("graph").scrollTop += (box.top + box.bottom - view.top - view.bottom) / 2;
  }
  if (box.left < view.left || box.right > view.right) {
    byId("graph").scrollLeft += (box.left + box.right - view.left - view.right) / 2;
  }
}

// State

const currentState = () => new URLSearchParams(location.hash.slice(1));
const choose = (call) => go({ call: call.index, kernel: null, node: null });

function go(changes, replace = false) {
  const state = currentState();
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) state.delete(key);
    else state.set(key, value);
  }
  history[replace ? "replaceState" : "pushState"](null, "", `#${state}`);
  show();
}

function chosenCall(state) {
  const cost = (call) => (timed ? call.seconds : call.kernel.flops ?? 0);
  const highest = most(calls, cost);
  return calls[Number(state.get("call") ?? NaN)] ??
    kernels.get(state.get("kernel"))?.calls[0] ??
    calls.find((call) => call.nodes.includes(state.get("node"))) ??
    calls.find((call) => cost(call) === highest);
}

let shownKey = null;

function show() {
  const state = currentState();
  const call = chosenCall(state);
  const inTable = state.get("side") === "kernels";
  const views = new Map([["levels", showLevels], ["passes", showPasses]]);
  if (report.vta) views.set("layers", showLayers);
  const view = !call ? "passes" : views.has(state.get("view")) ? state.get("view") : "levels";
  document.documentElement.dataset.theme = state.get("theme") ?? "";
  byId("search").value = state.get("q") ?? "";
  byId("graph").hidden = inTable;
  byId("table").hidden = !inTable;
  put("sides", toggle("Graph", !inTable, { side: null }), toggle("Kernels", inTable, { side: "kernels" }));
  showMatches(byId("search").value, call);
  markChosen(call);
  // Searching, or changing the theme, leaves the listings where they are scrolled to.
  const key = JSON.stringify([call?.index, ...["view", "show", "scope", "pass"].map((name) => state.get(name))]);
  if (key === shownKey) return;
  shownKey = key;
  watcher.disconnect();
  put("views", [...views.keys()].map((name) =>
    toggle(name[0].toUpperCase() + name.slice(1), name === view, { view: name === "levels" ? null : name })));
  showKernel(call);
  showModules(call);
  views.get(view)(state, call);
}

byId("search").addEventListener("input", ({ target }) => go({ q: target.value || null }, true));
byId("search").addEventListener("keydown", ({ key }) => {
  if (key === "Enter") byId("matches").querySelector("button")?.click();
});
byId("theme").addEventListener("click", () => {
  const theme = currentState().get("theme");
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  go({ theme: dark ? "light" : "dark" }, true);
});
addEventListener("keydown", (event) => {
  if (event.target === byId("search") || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, k: -1 }[event.key];
  const next = step && calls[chosenCall(currentState())?.index + step];
  if (next) choose(next);
  if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  }
});
addEventListener("hashchange", show);

drawSummary();
drawGraph();
drawTable();
show();

"use strict";
// VTA: where each layer runs, what it costs there, and when each module is busy.
// This only defines functions; page.js, which follows it, calls them.

const whole = (value) => value.toLocaleString("en");
const costFigures = ({ cycles, utilisation, dramBytes }) => [
  figure("VTA cycles", whole(cycles), "By the simulator's cycle model"),
  figure("GEMM use", percent(utilisation), "Of the accelerator's peak rate", utilisation),
  figure("DRAM traffic", scaled(dramBytes, "B"), "Loaded and stored by the accelerator"),
];

function totalCost() {
  const costs = calls.map((call) => call.cost).filter(Boolean);
  const cycles = sum(costs, (cost) => cost.cycles);
  return cycles > 0 && {
    cycles,
    utilisation: sum(costs, (cost) => cost.utilisation * cost.cycles) / cycles,
    dramBytes: sum(costs, (cost) => cost.dramBytes),
  };
}

function drawTrack(track) {
  const steps = [...track].map((ninths, x) => `V${9 - ninths}H${x + 1}`).join("");
  return svg("svg", { viewBox: `0 0 ${track.length} 9`, preserveAspectRatio: "none" },
    svg("path", { d: `M0 9${steps}V9Z` }));
}

function showModules(call) {
  byId("modules").hidden = !call?.cost;
  if (!call?.cost) return put("modules");
  const { cycles, instructions, modules } = call.cost;
  put("modules",
    modules.flatMap(({ name, busy, track }) =>
      [span("faint", name), html("div", { class: `track ${name}` }, drawTrack(track)), span("", `${percent(busy)} busy`)]),
    span("faint", "cycle"),
    html("div", { class: "axis faint" }, [0, 1, 2, 3, 4].map((k) => span("", whole(Math.round(cycles * k / 4))))),
    span("faint", plural(instructions, "instruction")));
}

function showLayers(state, chosen) {
  const heads = ["node", "op", "device", "cycles", "time", "GEMM use", "DRAM", "why"];
  const costed = new Set();
  const rows = report.layers.map(({ node, op, device, why }) => {
    const own = calls.filter((call) => call.nodes.includes(node));
    const call = own.find((other) => other.device === device) ?? own[0];
    // Layers that are fused share a call, whose figures go on the first of them.
    const first = call && timed && !costed.has(call);
    costed.add(call);
    const cost = first && call.cost;
    const cells = [node, op, device, cost && whole(cost.cycles), first && duration(call.seconds),
      cost && percent(cost.utilisation), cost && scaled(cost.dramBytes, "B"), why];
    return html("tr", { class: call === chosen ? `${device} chosen` : device, onclick: () => call && choose(call) },
      cells.map((cell) => html("td", {}, cell)));
  });
  const onVta = report.layers.filter((layer) => layer.device === "vta").length;
  const scrolled = document.querySelector('[data-pane="layers"] .scroll')?.scrollTop ?? 0;
  put("choices");
  put("content", html("div", { class: "row" }, pane("layers", "Layers", `${onVta} of ${rows.length} on VTA`,
    rows.length ? html("table", {}, html("thead", {}, html("tr", {}, heads.map((head) => html("th", {}, head)))), html("tbody", {}, rows))
      : note("The placement is not recorded in this IR."))));
  document.querySelector('[data-pane="layers"] .scroll').scrollTop = scrolled;
}

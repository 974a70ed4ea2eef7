// The Plotly charts: the front, the search's progress, and a design's roofline.
"use strict";

const CHART_OPTIONS = { displayModeBar: false, responsive: true };
const PANELS = [["area_percent", "y"], ["energy_mj", "y2"]];
const TIMED_SYMBOLS = { simulated: "diamond-open", measured: "square-open" };
const LIMIT_SYMBOLS = {
  array: "circle", epilogue: "cross", inputs: "triangle-up", weights: "square", dram: "diamond",
};

function chartAxis(axis, title, more = {}) {
  return {
    type: axis.logarithmic ? "log" : "linear",
    range: [axis.low, axis.high].map((end) => (axis.logarithmic ? Math.log10(end) : end)),
    tickvals: axis.ticks,
    ticktext: axis.ticks.map((tick) => tick.toLocaleString("en-GB", { maximumSignificantDigits: 3 })),
    title: { text: title, font: { size: 12 }, standoff: 8 },
    gridcolor: colour("faint"),
    linecolor: colour("rule"),
    showline: true,
    zeroline: false,
    fixedrange: true,
    ...more,
  };
}

function chartLayout(more) {
  return {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("quiet") },
    margin: { l: 56, r: 8, t: 26, b: 42 },
    showlegend: true,
    legend: {
      orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false,
    },
    hovermode: "closest",
    hoverlabel: { bgcolor: "#fff", bordercolor: colour("rule"), font: { color: colour("ink") } },
    ...more,
  };
}

// A point's customdata is its design's place in the front.
function frontTraces({ points, dominated, timed_bases }, chosen) {
  const placed = points.map((point, index) => ({ ...point, index }));
  const describe = (point) =>
    `<b>${plain(point.id)}</b> ${point.array}<br>${figure(point.latency_ms)} ms, ` +
    `${figure(point.energy_mj)} mJ, ${figure(point.area_percent)}% of the board (estimated)`;

  return PANELS.flatMap(([key, yaxis]) => {
    const trace = (name, members, marker, more = {}) => ({
      name, yaxis, marker,
      mode: "markers",
      x: members.map((member) => member.latency_ms),
      y: members.map((member) => member[key]),
      customdata: members.map((member) => member.index),
      showlegend: Boolean(name) && yaxis === "y",
      hoverinfo: "skip",
      ...more,
    });
    const ring = (size, name, width) =>
      ({ symbol: "circle-open", size, color: colour(name), line: { width } });
    const timed = timed_bases.map((basis) => {
      const members = placed.filter((point) => basis in point.timed);
      const ms = members.map((point) => point.timed[basis].observed);
      const marker = { symbol: TIMED_SYMBOLS[basis], size: 9, color: colour(basis), line: { width: 1.5 } };
      const text = members.map((point, at) => `${describe(point)}<br>${figure(ms[at])} ms (${basis})`);
      return trace(`${basis} latency`, members, marker, { x: ms, text, hoverinfo: "text" });
    });
    return [
      trace("dominated", dominated, { size: 4, color: colour("dominated") }),
      trace("front", placed, { size: 8, color: colour("accent"), line: { color: "#fff", width: 0.7 } },
        { text: placed.map(describe), hoverinfo: "text" }),
      ...timed,
      trace("", placed.filter((point) => point.marks.length), ring(12, "ink", 1)),
      trace("selected", [placed[chosen]], ring(16, "chosen", 2.5)),
    ];
  });
}

function markLabels({ points, axes }) {
  const middle = Math.sqrt(axes.latency_ms.low * axes.latency_ms.high);
  return points.filter((point) => point.marks.length).map((point) => {
    const leftward = point.latency_ms > middle;
    // The fastest and the recommended are often neighbours, so their labels part ways.
    const [aside, down] = point.area_percent <= 80 ? [22, -22]
      : point.marks.includes("fastest") ? [22, -9] : [90, 8];
    return {
      text: point.marks.join(", "),
      x: Math.log10(point.latency_ms),
      y: point.area_percent,
      xanchor: leftward ? "right" : "left",
      ax: leftward ? -10 : aside,
      ay: down,
      standoff: 7,
      arrowhead: 0,
      arrowwidth: 1,
      arrowcolor: colour("ink"),
      bgcolor: "rgba(255, 255, 255, 0.85)",
      font: { color: colour("ink") },
    };
  });
}

function drawFront(records, chosen) {
  const { axes } = records;
  const layout = chartLayout({
    xaxis: chartAxis(axes.latency_ms, "Latency, ms", { anchor: "y2" }),
    yaxis: chartAxis(axes.area_percent, "Area, % of the board", { domain: [0.44, 1] }),
    yaxis2: chartAxis(axes.energy_mj, "Energy, mJ", { domain: [0, 0.39] }),
    annotations: markLabels(records),
  });
  Plotly.react("front", frontTraces(records, chosen), layout, CHART_OPTIONS);
}

function drawConvergence({ convergence, axes }) {
  const curve = {
    x: convergence.map(([trials]) => trials),
    y: convergence.map(([, share]) => 100 * share),
    text: convergence.map(([trials, share]) => `${percent(share, 1)} after ${whole(trials)}`),
    hoverinfo: "text",
    mode: "lines+markers",
    marker: { size: 4 },
    line: { color: colour("accent"), width: 1.5 },
  };
  const layout = chartLayout({
    xaxis: chartAxis(axes.trials, "Feasible designs evaluated"),
    yaxis: chartAxis(axes.hypervolume_percent, "Hypervolume, %"),
    showlegend: false,
    margin: { l: 56, r: 8, t: 4, b: 42 },
  });
  Plotly.react("convergence", [curve], layout, CHART_OPTIONS);
}

function drawRoofline({ roofline, layers }) {
  const { x, y, peak_gmac_per_s: peak, slope_gb_per_s: slope } = roofline;
  const ridge = peak / slope;
  const roof = {
    x: [x.low, ridge, x.high],
    y: [x.low * slope, peak, peak],
    mode: "lines",
    line: { color: colour("ink"), width: 1.5 },
    hoverinfo: "skip",
    showlegend: false,
  };
  const groups = Object.entries(LIMIT_SYMBOLS).map(([limit, symbol]) => {
    const members = roofline.layers.filter(([index]) => layers[index].limit === limit);
    return {
      name: limit,
      mode: "markers",
      x: members.map((member) => member[1]),
      y: members.map((member) => member[2]),
      text: members.map(([index, intensity, rate]) =>
        `<b>${plain(layers[index].name)}</b><br>${figure(rate)} GMAC/s, ${figure(intensity)} MACs a byte`),
      hoverinfo: "text",
      marker: { symbol, size: 9, color: colour(`limit-${limit}`), line: { color: "#fff", width: 0.7 } },
    };
  });
  const label = (text, atX, atY, more) => ({
    text, x: Math.log10(atX), y: Math.log10(atY), showarrow: false,
    xanchor: "right", yanchor: "bottom", font: { color: colour("ink") }, ...more,
  });
  const layout = chartLayout({
    xaxis: chartAxis(x, "MACs a byte of DRAM traffic"),
    yaxis: chartAxis(y, "GMAC/s"),
    annotations: [
      label(`array, ${figure(peak)} GMAC/s`, x.high, peak, { yshift: 4 }),
      label(`${roofline.slope_name}, ${figure(slope)} GB/s`, ridge, peak, { xshift: -12, yshift: -8 }),
    ],
  });
  Plotly.react("roofline", [roof, ...groups], layout, CHART_OPTIONS);
}

// Draws the charts with Plotly. It reads markup in its labels, so it is given no text of the user's.

const [INK, SOFT, BLUE, AMBER] = ["#1f2933", "#52606d", "#1b6ca8", "#a35a00"];
const EDGE = { mode: "lines", line: { color: AMBER, width: 1, dash: "dot" }, hoverinfo: "skip", showlegend: false };
const DATE_FORMS = { month: "%B %Y", quarter: "Q%q %Y", year: "%Y" };

function layout({ period }, more = {}) {
  const form = DATE_FORMS[period] ?? "%-d %B %Y";
  return {
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: SOFT },
    hovermode: "x unified",
    showlegend: false,
    dragmode: false,
    xaxis: {
      ...(period ? { type: "date", hoverformat: form } : { type: "linear" }),
      automargin: true,
      showgrid: false,
      zeroline: false,
      fixedrange: true,
    },
    yaxis: { automargin: true, rangemode: "tozero", ticklabelstandoff: 6, gridcolor: "#e4e7eb", fixedrange: true },
    ...more,
  };
}

function figure(value) {
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value === null ? "" : value.toLocaleString("en-US", digits);
}

function recorded(chart) {
  const shape = chart.kind === "bars" ? { type: "bar" } : { mode: "lines+markers" };
  const hover = { text: chart.values.map(figure), textposition: "none", hovertemplate: "%{text}<extra></extra>" };
  return [[{ x: chart.time, y: chart.values, marker: { color: BLUE }, ...shape, ...hover }], layout(chart)];
}

function rows(table, kind) {
  const kept = Object.entries(table).map(([name, all]) => [name, all.filter((_, at) => table.kind[at] === kind)]);
  return Object.fromEntries(kept);
}

function band(ahead) {
  const shade = "rgba(27,108,168,.18)";
  return {
    x: [...ahead.time, ...ahead.time.toReversed()],
    y: [...ahead.q95, ...ahead.q05.toReversed()],
    name: "9 outcomes in 10",
    mode: "lines",
    fill: "toself",
    fillcolor: shade,
    hoverinfo: "skip",
    // A single period has no area to fill.
    line: { color: shade, width: ahead.time.length > 1 ? 0 : 18 },
  };
}

function middle(ahead, column, name, line) {
  const words = (value, at) => `${figure(value)} (${figure(ahead.q05[at])} to ${figure(ahead.q95[at])})`;
  return {
    x: ahead.time,
    y: ahead[column],
    name,
    mode: ahead.time.length > 1 ? "lines" : "markers",
    line,
    marker: { color: line.color },
    text: ahead[column].map(words),
    hovertemplate: "%{text}",
  };
}

function forecast(chart) {
  const past = rows(chart.cases[0], "fit");
  const [plain, changed] = chart.cases.map((each) => rows(each, "forecast"));
  // Where a measure rewrites the whole history and nothing lies ahead, the past is what it changes.
  const [base, other] = plain.time.length ? [plain, changed] : [past, chart.cases[1]];
  const traces = [
    band(base),
    {
      x: past.time,
      y: past.observed,
      name: "Recorded",
      mode: "lines+markers",
      line: { color: "#b6bfc8", width: 1 },
      marker: { color: INK, size: 5 },
      text: past.observed.map(figure),
      hovertemplate: "%{text}",
    },
    middle(base, "q50", "Median", { color: BLUE, width: 2.5 }),
  ];
  if (other) {
    traces.push(
      ...["q05", "q95"].map((end) => ({ x: other.time, y: other[end], ...EDGE })),
      middle(other, "q50", "Switched on", { color: AMBER, width: 2.5, dash: "dash" }),
    );
  }
  const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", itemclick: false, itemdoubleclick: false };
  return [traces, layout(chart, { showlegend: true, legend })];
}

export function drawCharts(root) {
  for (const element of root.querySelectorAll("[data-chart]")) {
    const chart = JSON.parse(element.dataset.chart);
    const [traces, settings] = chart.kind === "bands" ? forecast(chart) : recorded(chart);
    Plotly.newPlot(element, traces, settings, { displayModeBar: false, responsive: true });
  }
}

export function clearCharts(root) {
  root.querySelectorAll("[data-chart]").forEach((element) => Plotly.purge(element));
}

drawCharts(document);

// The page of a history.

function trendChart() {
  const { runs, levels } = data;
  // By order and not by date, since runs come in bursts. A gap parts one level from the next.
  const across = (heights) => ({
    x: levels.flatMap(({ from, to }) => [from + 0.5, to + 0.5, to + 0.5, from + 0.5, null]),
    y: levels.flatMap((level) => [...heights(level), null]),
    mode: "lines",
    hoverinfo: "skip",
  });
  const spread = {
    ...across(({ median: m, spread: s }) => [m - s, m - s, m + s, m + s]),
    name: "Spread",
    fill: "toself",
    fillcolor: colour("compute").replace("rgb", "rgba").replace(")", ", 0.25)"),
    line: { width: 0 },
  };
  const level = {
    ...across(({ median }) => Array(4).fill(median)),
    name: "Median",
    line: { color: colour("compute") },
  };
  const points = {
    name: "Runs",
    x: runs.map((_, i) => i + 1),
    y: runs.map(([, , elapsed]) => elapsed),
    text: runs.map(([id, started, , tag]) => `${id} ${asText(tag)}<br>${started}`),
    mode: "markers",
    marker: { color: colour("accent"), size: runs.length > 100 ? 4 : 8 },
    hovertemplate: "%{y:.3f} s<br>%{text}<extra></extra>",
  };
  const steps = levels
    .slice(1)
    .map(({ from, median }, i) => ({ x: from + 0.5, ratio: median / levels[i].median }));
  const ticks = points.x.filter((_, i) => i % Math.ceil(runs.length / 8) === 0);
  const layout = {
    xaxis: {
      title: "Runs in order, by their start",
      tickvals: ticks,
      ticktext: ticks.map((x) => runs[x - 1][1].slice(0, 16).replace(" ", "<br>")),
      showgrid: false,
      zeroline: false,
    },
    yaxis: { title: "Elapsed time (s)", rangemode: "tozero" },
    shapes: steps.map(({ x }) => ({
      type: "line",
      x0: x,
      x1: x,
      y0: 0,
      y1: 1,
      yref: "paper",
      line: { color: colour("system"), dash: "dash" },
    })),
    annotations: steps.map(({ x, ratio }) => ({
      x,
      y: 0.04,
      yref: "paper",
      xanchor: "left",
      showarrow: false,
      text: ` ${ratio > 1 ? "+" : "−"}${Math.abs(100 * (ratio - 1)).toFixed(0)} %`,
    })),
  };
  return [[spread, level, points], layout];
}

const cores = data.sizes.map((each) => each.cores);
const coresAxis = () => ({ title: "Cores", type: "log", tickvals: cores, tickformat: "d" });

function speedupChart() {
  const ideal = { name: "Ideal", x: cores, y: cores.map((n) => n / cores[0]), mode: "lines" };
  const measured = {
    name: "Measured",
    x: cores,
    y: data.sizes.map((each) => each.speedup),
    mode: "lines+markers",
  };
  const traces = [
    { ...ideal, line: { color: colour("muted"), dash: "dot" } },
    { ...measured, line: { color: colour("accent") } },
  ];
  const yaxis = {
    title: `Speed-up over ${cores[0]} core${cores[0] > 1 ? "s" : ""}`,
    type: "log",
    tickvals: ideal.y,
  };
  return [traces, { xaxis: coresAxis(), yaxis }];
}

function efficiencyChart() {
  const kinds = [
    ["efficiency", "Overall", "accent", "circle"],
    ["load_balance", "Load balance", "io", "square"],
    ["communication_efficiency", "Communication", "mpi", "diamond"],
    ["computation_scaling", "Computation", "spin", "triangle-up"],
  ];
  const traces = kinds.map(([key, name, hue, symbol]) => ({
    name,
    x: cores,
    y: data.sizes.map((each) => each[key] && 100 * each[key]),
    mode: "lines+markers",
    line: { color: colour(hue) },
    marker: { symbol, size: 8 },
    hovertemplate: "%{y:.0f} %",
  }));
  return [traces, { xaxis: coresAxis(), yaxis: { title: "Efficiency (%)", rangemode: "tozero" } }];
}

addChart("trend", trendChart);
addChart("speedup", speedupChart);
addChart("efficiency", efficiencyChart);
await drawCharts();

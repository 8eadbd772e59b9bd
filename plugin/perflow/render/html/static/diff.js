// The page of a comparison.

function waterfallChart() {
  const [a, b] = data.elapsed;
  const labels = ["A", ...data.bars.map(([name]) => name), "B"];
  const changes = data.bars.map(([, change]) => change);
  const cut = (label) => (label.length > 48 ? `${label.slice(0, 47)}…` : label);
  const bars = (hue) => ({ marker: { color: colour(hue) } });
  const trace = {
    type: "waterfall",
    orientation: "h",
    y: numbers(labels.length),
    x: [a, ...changes, b],
    measure: ["absolute", ...changes.map(() => "relative"), "total"],
    text: [seconds(a), ...changes.map(signed), seconds(b)],
    textposition: "outside",
    cliponaxis: false,
    customdata: labels.map(asText),
    hovertemplate: "%{customdata}: %{text}<extra></extra>",
    increasing: bars("slower"),
    decreasing: bars("faster"),
    totals: bars("blocked"),
    connector: { line: { color: colour("muted"), width: 1 } },
  };
  const ticks = { tickvals: trace.y, ticktext: labels.map(cut).map(asText), ticklabelstandoff: 8 };
  const layout = {
    xaxis: { title: "Elapsed time (s)" },
    yaxis: { ...ticks, autorange: "reversed", showgrid: false, zeroline: false },
    margin: { l: 56, r: 70, t: 10, b: 44 },
  };
  return [[trace], layout];
}

const showsA = () => byId("side").value === "a";
const inOrder = (pair) => (showsA() ? pair : pair.toReversed());
// The root may not change at all, while its parts do.
const [totalsA, totalsB] = [data.a, data.b].map((own) => totalsOf(data.tree.parents, own));
const largest = totalsA.reduce(
  (most, a, node) => Math.max(most, Math.abs(totalsB[node] - a)),
  totalsA[0] / 10,
);

const flame = new Flame(data.tree, {
  amount: seconds,
  describe({ totals }) {
    const [a, b] = inOrder(totals);
    return `${signed(b - a)}: ${seconds(a)} in A, ${seconds(b)} in B`;
  },
  paint({ totals }) {
    const [a, b] = inOrder(totals);
    const strength = Math.min(100, 100 * (Math.abs(b - a) / largest || 0) ** 0.7);
    return `color-mix(in srgb, var(--${b > a ? "slower" : "faster"}) ${strength.toFixed(1)}%, var(--same))`;
  },
});
const showSide = () => flame.show(inOrder([data.a, data.b]));
byId("side").addEventListener("change", showSide);
showSide();

byId("waterfall").style.height = `${140 + 32 * data.bars.length}px`;
addChart("waterfall", waterfallChart);
await drawCharts();

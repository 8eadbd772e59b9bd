// What every page with charts has: its data, numbers, and plotly.js.

function unpack(id, type) {
  const text = byId(id).textContent;
  const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream, { headers: { "Content-Type": type } });
}

const data = await unpack("data", "application/json").json();
const plotlyAddress = byId("plotly")
  ? unpack("plotly", "text/javascript;charset=utf-8").blob().then(URL.createObjectURL)
  : "plotly.js";

/** A custom property of page.css, in the present theme. */
function colour(name) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(--${name})`;
  const found = getComputedStyle(probe).color;
  probe.remove();
  return found;
}

function scaled(value, base, prefixes) {
  let place = 0;
  for (; Math.abs(value) >= 999.5 && place < prefixes.length - 1; place++) value /= base;
  return `${Number(value.toPrecision(3))} ${prefixes[place]}`.trim();
}

const seconds = (value) => `${value.toFixed(Math.abs(value) < 0.1 ? 3 : 2)} s`;
const signed = (value) => (value < 0 ? "−" : "+") + seconds(Math.abs(value));
const percent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)} %`;
const count = (value) => scaled(value, 1000, ["", "k", "M", "G", "T", "P"]);
const size = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const numbers = (length) => Array.from({ length }, (_, i) => i);
/** Plotly reads some tags in its labels. */
const asText = (text) => text.replace(/[&<>]/g, (c) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[c]);

const charts = new Map();

/** `describe` gives the traces and the layout. It is called again when the theme changes. */
function addChart(id, describe, whenDrawn) {
  if (byId(id)) charts.set(id, { describe, whenDrawn });
}

function drawChart(id) {
  if (!window.Plotly || !charts.has(id)) return null;
  const [traces, layout] = charts.get(id).describe();
  const axis = ({ title, ...rest }) => ({
    title: { text: title, standoff: 8 },
    gridcolor: colour("rule"),
    linecolor: colour("rule"),
    zerolinecolor: colour("rule"),
    automargin: true,
    fixedrange: true,
    ...rest,
  });
  const shared = {
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    font: { family: "system-ui, sans-serif", size: 12, color: colour("text") },
    hoverlabel: { bgcolor: colour("page"), bordercolor: colour("muted"), font: { color: colour("text") } },
    margin: { l: 56, r: 16, t: 10, b: 44 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
  };
  const whole = { ...shared, ...layout, xaxis: axis(layout.xaxis), yaxis: axis(layout.yaxis) };
  return Plotly.react(id, traces, whole, { displayModeBar: false, responsive: true });
}

const nextTask = () => new Promise((resolve) => setTimeout(resolve));

/** Each page calls this last. What needs no chart is already there to use. */
async function drawCharts() {
  document.body.dataset.usable = Math.round(performance.now());
  await nextTask();
  // As a file of its own, it is compiled on another thread.
  const script = document.createElement("script");
  script.src = await plotlyAddress;
  await new Promise((resolve) => document.head.appendChild(script).addEventListener("load", resolve));
  for (const [id, { whenDrawn }] of charts) {
    await drawChart(id);
    whenDrawn?.(byId(id));
    await nextTask();
  }
  document.body.dataset.drawn = Math.round(performance.now());
}

addEventListener("themechange", () => {
  for (const id of charts.keys()) drawChart(id);
});

// The heat map of ranks over time, and the selection that it shares with the flame graph.

const CATEGORIES = data.categories;

const columnSeconds = (bins) => bins.step_s * bins.steps_per_column;
const firstRankOf = (bins, row) => bins.first_rank + row * bins.ranks_per_row;
const lastRankOf = (bins, row) => Math.min(firstRankOf(bins, row + 1), bins.first_rank + bins.ranks) - 1;
const nameRanks = (first, last) =>
  first === last ? `${data.noun} ${first}` : `${data.noun}s ${first} to ${last}`;
const rounded = (value) => Number(value.toFixed(6));

/** Whole rows and columns of the flame graph's bins, from the first to the last. */
class Selection {
  constructor(bins, onChange) {
    Object.assign(this, { bins, onChange, rows: [0, bins.rows - 1], columns: [0, bins.columns - 1] });
  }

  get hasAllRanks() {
    return this.rows[0] === 0 && this.rows[1] === this.bins.rows - 1;
  }

  get hasAllTime() {
    return this.columns[0] === 0 && this.columns[1] === this.bins.columns - 1;
  }

  get isWhole() {
    return this.hasAllRanks && this.hasAllTime;
  }

  get ranks() {
    return [firstRankOf(this.bins, this.rows[0]), lastRankOf(this.bins, this.rows[1])];
  }

  get times() {
    return [this.columns[0], this.columns[1] + 1].map((column) => rounded(column * columnSeconds(this.bins)));
  }

  /** Takes the bins that these ranks and seconds touch. */
  set(ranks, times) {
    const { bins } = this;
    const within = (value, length) => Math.min(Math.max(value, 0), length - 1);
    const ascending = (pair) => pair.toSorted((a, b) => a - b);
    this.rows = ascending(ranks).map((rank) =>
      within(Math.floor((Math.round(rank) - bins.first_rank) / bins.ranks_per_row), bins.rows),
    );
    const [from, to] = ascending(times).map((time) => rounded(time / (columnSeconds(bins) || 1)));
    this.columns = [Math.floor(from), Math.max(Math.floor(from), Math.ceil(to) - 1)].map((column) =>
      within(column, bins.columns),
    );
    this.onChange();
  }
}

function heatTrace() {
  const bins = data.heatBins;
  const width = columnSeconds(bins);
  const chosen = byId("category").value;
  const grids = Object.keys(data.heat)
    .filter((name) => chosen === "any" || chosen === name)
    .map((name) => data.heat[name]);
  const z = numbers(bins.rows).map((row) => {
    const ranks = lastRankOf(bins, row) - firstRankOf(bins, row) + 1;
    return numbers(bins.columns).map(
      (c) => grids.reduce((sum, grid) => sum + grid[row][c], 0) / ranks / width,
    );
  });
  // A sample that stands for several steps lands in one, so the very largest are left off the scale.
  const sorted = Float64Array.from(z.flat()).sort();
  return {
    type: "heatmap",
    z,
    x: numbers(bins.columns + 1).map((column) => column * width),
    y: [...numbers(bins.rows).map((row) => firstRankOf(bins, row) - 0.5), bins.first_rank + bins.ranks - 0.5],
    text: z.map((cells, row) => cells.map(() => nameRanks(firstRankOf(bins, row), lastRankOf(bins, row)))),
    zmin: 0,
    zmax: Math.max(1, Math.round(sorted[Math.floor(0.99 * (sorted.length - 1))])),
    colorscale: "Cividis",
    colorbar: { title: { text: "Busy cores", side: "right" }, thickness: 12, outlinewidth: 0 },
    hovertemplate: "%{text}, at %{x:.3~f} s<br>%{z:.2f} cores<extra></extra>",
  };
}

function heatLayout(selection) {
  const bins = data.heatBins;
  const [x0, x1] = selection.times;
  const [first, last] = selection.ranks;
  const box = (color, width) => ({
    type: "rect",
    x0,
    x1,
    y0: first - 0.5,
    y1: last + 0.5,
    line: { color, width },
  });
  const shared = { showgrid: false, zeroline: false, fixedrange: false };
  return {
    xaxis: { ...shared, title: "Time (s)", range: [0, bins.columns * columnSeconds(bins)] },
    yaxis: {
      ...shared,
      title: data.noun === "rank" ? "Rank" : "Task",
      range: [bins.first_rank + bins.ranks - 0.5, bins.first_rank - 0.5],
      tickformat: "d",
      dtick: bins.ranks <= 8 ? 1 : undefined,
    },
    dragmode: "select",
    // By default, Plotly takes a level drag to mean every row.
    selectdirection: "d",
    selections: [],
    showlegend: false,
    shapes: selection.isWhole ? [] : [box("black", 5), box("white", 2)],
  };
}

/** Returns a function that shows the selection. */
function addHeatMap(selection) {
  if (!byId("heat")) return () => {};
  for (const name in data.heat) byId("category").add(new Option(CATEGORIES[name], name));
  byId("category").add(new Option("any CPU time", "any"));
  byId("category").addEventListener("change", () => drawChart("heat"));
  byId("heat").style.height = `${Math.min(300, 120 + 18 * data.heatBins.rows)}px`;

  const fields = ["first-rank", "last-rank", "first-time", "last-time"].map(byId);
  const read = () => fields.map((field, i) => (field.value === "" ? [-1, 1e12][i % 2] : field.valueAsNumber));
  for (const [i, field] of fields.entries())
    field.addEventListener("change", () => {
      // A bound that is typed past its partner takes that along, and stays as it was typed.
      const bounds = read();
      const partner = i ^ 1;
      if (i < 2 && bounds[0] > bounds[1]) bounds[partner] = bounds[i];
      if (i >= 2 && bounds[2] >= bounds[3]) bounds[partner] = [-1, 1e12][partner % 2];
      selection.set(bounds.slice(0, 2), bounds.slice(2));
    });
  byId("unselect").addEventListener("click", () => selection.set([-1, 1e12], [-1, 1e12]));

  // Plotly selects only in a chart that has points.
  const point = { x: [0], y: [data.bins.first_rank], mode: "markers", opacity: 0, hoverinfo: "skip" };
  addChart(
    "heat",
    () => [[heatTrace(), point], heatLayout(selection)],
    (chart) =>
      chart.on("plotly_selected", (event) => event?.range && selection.set(event.range.y, event.range.x)),
  );
  return () => {
    for (const [i, value] of [...selection.ranks, ...selection.times].entries()) fields[i].value = value;
    byId("unselect").disabled = selection.isWhole;
    drawChart("heat");
  };
}

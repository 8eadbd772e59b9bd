// The page of one run.

function addFlameGraph() {
  const { bins, metrics, tree } = data;
  const metric = () => metrics[byId("metric").value];
  let columnsBefore = "";
  const selection = new Selection(bins, () => {
    // Whoever chooses seconds wants to see them, and only CPU time has a timeline.
    const timed = metrics.findIndex(({ hasTime }) => hasTime);
    if (!selection.hasAllTime && `${selection.columns}` !== columnsBefore && timed >= 0)
      byId("metric").value = timed;
    columnsBefore = `${selection.columns}`;
    update();
  });
  const showSelection = addHeatMap(selection);

  function part() {
    const ranks = selection.hasAllRanks ? "" : ` in ${nameRanks(...selection.ranks)}`;
    if (selection.hasAllTime) return ranks;
    const [from, to] = selection.times;
    return (
      ranks + (metric().hasTime ? ` from ${from} to ${to} s` : " over the whole run, as it has no timeline")
    );
  }

  function amount(value) {
    const { name, unit } = metric();
    return unit ? seconds(unit === "ns" ? value / 1e9 : value) : `${count(value)} ${name}`;
  }

  /** One line for under the chart that was dragged over, since the graph may be out of view. */
  function summary(own) {
    const byFunction = new Float64Array(tree.names.length);
    for (const [node, value] of own.entries()) byFunction[tree.functions[node]] += value;
    const total = byFunction.reduce((sum, value) => sum + value);
    const largest = numbers(byFunction.length)
      .filter((each) => byFunction[each] > total / 100)
      .sort((a, b) => byFunction[b] - byFunction[a])
      .slice(0, 3);
    const shares = largest.map((each) => `${tree.names[each][0]} ${percent(byFunction[each], total)}`);
    return `${amount(total)}${part()}${shares.length ? `: ${shares.join(", ")}` : ""}`;
  }

  const flame = new Flame(tree, {
    amount,
    describe: ({ totals: [total], roots: [root] }) => `${amount(total)}, ${percent(total, root)}${part()}`,
    paint({ kind, name }) {
      if (name === "[kernel]") return "var(--system)";
      if (name.startsWith("[blocked")) return "var(--blocked)";
      const shade = [...name].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 997, 0) % 36;
      return `color-mix(in srgb, var(--${kind in CATEGORIES ? kind : "compute"}) ${90 - shade}%, white)`;
    },
  });

  const ranks = byId("rank");
  ranks.add(new Option("all", "all"));
  for (const row of numbers(bins.rows)) {
    ranks.add(new Option(nameRanks(firstRankOf(bins, row), lastRankOf(bins, row)), row));
  }
  const several = ranks.appendChild(Object.assign(new Option("", "several"), { hidden: true }));
  ranks.addEventListener("change", () => {
    const rank = firstRankOf(bins, Number(ranks.value));
    selection.set(ranks.value === "all" ? [-1, 1e12] : [rank, rank], selection.times);
  });
  for (const [number, { name }] of metrics.entries()) byId("metric").add(new Option(name, number));
  byId("metric").addEventListener("change", () => update());

  function update() {
    const { keys, values, hasTime } = metric();
    const [rows, columns, nodes] = keys;
    const [firstRow, lastRow] = selection.hasAllRanks ? [-1, Infinity] : selection.rows;
    const [firstColumn, lastColumn] = hasTime ? selection.columns : [0, Infinity];
    const own = new Float64Array(tree.parents.length);
    for (let i = 0; i < values.length; i++) {
      const isInside =
        rows[i] >= firstRow && rows[i] <= lastRow && columns[i] >= firstColumn && columns[i] <= lastColumn;
      if (isInside) own[nodes[i]] += values[i];
    }
    flame.show([own]);
    several.text = nameRanks(...selection.ranks);
    ranks.value = selection.hasAllRanks ? "all" : firstRow === lastRow ? firstRow : "several";
    for (const line of document.querySelectorAll(".selected")) line.textContent = summary(own);
    byId("unselected").hidden = selection.isWhole;
    showSelection();
  }
  update();

  for (const link of document.querySelectorAll("a.evidence[href='#calls']"))
    link.addEventListener("click", () => {
      const { function: name, metric: wanted, rank } = link.dataset;
      byId("metric").value = Math.max(
        0,
        metrics.findIndex((each) => each.name === wanted),
      );
      byId("invert").checked = false;
      selection.set(rank ? [Number(rank), Number(rank)] : [-1, 1e12], [-1, 1e12]);
      flame.find(name);
    });
  return selection;
}

function matrixChart() {
  const { ranksPerCell: each, ranks } = data;
  const side = data.matrix.reduce((most, [a, b]) => Math.max(most, a + 1, b + 1), Math.ceil(ranks / each));
  const grid = () => numbers(side).map(() => Array(side).fill(null));
  const [z, text] = [grid(), grid()];
  const name = (cell) =>
    nameRanks(cell * each, Math.max(cell * each, Math.min((cell + 1) * each, ranks) - 1));
  const most = data.matrix.reduce((largest, cell) => Math.max(largest, cell[3]), 1);
  const power = Math.min(4, Math.floor(Math.log2(most) / 10));
  for (const [sender, receiver, messages, bytes] of data.matrix) {
    z[sender][receiver] = bytes / 1024 ** power;
    text[sender][receiver] =
      `${name(sender)} → ${name(receiver)}<br>${size(bytes)} in ${count(messages)} messages`;
  }
  const edges = numbers(side + 1).map((cell) => cell * each - 0.5);
  const trace = {
    type: "heatmap",
    x: edges,
    y: edges,
    z,
    text,
    zmin: 0,
    zmax: most / 1024 ** power,
    colorscale: "Cividis",
    hoverongaps: false,
    hovertemplate: "%{text}<extra></extra>",
    colorbar: {
      title: { text: size(1024 ** power).slice(2), side: "right" },
      thickness: 12,
      outlinewidth: 0,
    },
  };
  const shared = { showgrid: false, zeroline: false, tickformat: "d", dtick: ranks <= 8 ? 1 : undefined };
  const layout = {
    xaxis: { ...shared, title: "Receiver (rank)" },
    yaxis: { ...shared, title: "Sender (rank)", autorange: "reversed" },
    plot_bgcolor: colour("page"),
  };
  return [[trace], layout];
}

function sizesChart() {
  const hues = ["mpi", "compute", "spin", "io"];
  const traces = Object.entries(data.sizes.series).map(([name, y], i) => ({
    type: "bar",
    name,
    x: data.sizes.labels,
    y,
    marker: { color: colour(hues[i]) },
    hovertemplate: "%{y:,} of up to %{x}<extra></extra>",
  }));
  const xaxis = { title: "Size, up to", type: "category" };
  return [traces, { xaxis, yaxis: { title: "Transfers" }, barmode: "stack", showlegend: true }];
}

function memoryChart() {
  const points = data.memory;
  const [unit, name] = points.some(({ most }) => most >= 2 ** 31) ? [2 ** 30, "GiB"] : [2 ** 20, "MiB"];
  const line = (key, label, style, more) => ({
    name: label,
    x: points.map((point) => point.time_s),
    y: points.map((point) => point[key] / unit),
    mode: points.length > 3 ? "lines" : "lines+markers",
    line: style,
    hovertemplate: `%{y:.1f} ${name}`,
    ...more,
  });
  const largest = line(
    "most",
    `Resident, largest ${data.noun}`,
    { color: colour("system") },
    {
      customdata: points.map((point) => point.most_at_rank),
      hovertemplate: `%{y:.1f} ${name}, rank %{customdata}`,
    },
  );
  const others = [
    line("median", "Median", { color: colour("accent") }),
    line("least", "Smallest", { color: colour("muted"), dash: "dot" }),
  ];
  const layout = {
    xaxis: { title: "Time (s)", rangemode: "tozero" },
    yaxis: { title: `Size (${name})`, rangemode: "tozero" },
    hovermode: "x unified",
  };
  const heap = line("heap", "Largest heap in use", { color: colour("io"), dash: "dash" });
  const hasHeap = points.some((point) => point.heap !== null);
  return [[largest, ...(data.bins.ranks > 1 ? others : []), ...(hasHeap ? [heap] : [])], layout];
}

const shown = byId("flame") && addFlameGraph();
addGpuCharts((times) => {
  // The flame graph above changes its height, and the chart must stay under the pointer.
  const top = () => byId("gpu-busy").getBoundingClientRect().top;
  const before = top();
  shown?.set(shown.ranks, times);
  scrollBy(0, top() - before);
});
addChart("matrix", matrixChart);
addChart("sizes", sizesChart);
addChart("memory", memoryChart);
await drawCharts();

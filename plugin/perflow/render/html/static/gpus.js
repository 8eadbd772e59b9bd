// The charts of a run's GPUs over time.

const GPU_HUES = ["accent", "system", "io", "spin", "mpi", "gpu", "compute", "muted"];

function gpuChart(key, unit, suffix, yaxis) {
  const lines = [...new Set(data.gpus.map((point) => point.line))];
  const traces = lines.map((name, i) => {
    const points = data.gpus.filter((point) => point.line === name);
    return {
      name: asText(name),
      x: points.map((point) => point.time_s),
      y: points.map((point) => (point[key] === null ? null : point[key] / unit)),
      // Plotly selects only in a chart that has points.
      mode: "lines+markers",
      marker: { size: 3 },
      line: { color: colour(GPU_HUES[i]) },
      hovertemplate: `%{y:.1f} ${suffix}`,
    };
  });
  const xaxis = { title: "Time (s)", range: [0, data.elapsed] };
  return [traces, { xaxis, yaxis, hovermode: "x unified", showlegend: true }];
}

/** `select` is given the seconds that the user drags over. */
function addGpuCharts(select) {
  function busyChart() {
    const [traces, layout] = gpuChart("busy_fraction", 0.01, "%", { title: "Busy (%)", range: [-3, 103] });
    layout.xaxis.fixedrange = false;
    return [traces, { ...layout, dragmode: "select", selectdirection: "h" }];
  }
  addChart("gpu-busy", busyChart, (chart) =>
    chart.on("plotly_selected", (event) => select(event?.range?.x ?? [-1, 1e12])),
  );
  addChart("gpu-memory", () =>
    gpuChart("used_memory_bytes", 2 ** 30, "GiB", { title: "Memory (GiB)", rangemode: "tozero" }),
  );
}

// Draws each canvas's data-chart with Chart.js. All text goes onto the canvas, never into markup.
const COLOURS = 6;
const SHAPES = ["circle", "rectRot", "triangle"];
const NUMBER = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 4,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});
const TICK = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

const drawn = new WeakMap();

function colourOf(name) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(--${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

function dataset({ name, mark, colour, points }, colours) {
  const solid = colour === undefined ? colours.ink : colours.series[colour % COLOURS];
  const faded = (alpha) => Chart.helpers.color(solid).alpha(alpha).rgbString();
  const line = { type: "line", borderWidth: 1.5, pointRadius: 0, pointStyle: "line" };
  const look = {
    bar: { type: "bar", barPercentage: 1, maxBarThickness: 48, pointStyle: "rect" },
    area: { ...line, fill: true, backgroundColor: faded(0.15) },
    steps: { ...line, stepped: true },
    line: { ...line, borderDash: [4, 3] },
    dots: {
      type: "scatter",
      backgroundColor: faded(0.65),
      borderWidth: 0,
      pointRadius: points.length > 150 ? 2.5 : 4,
      pointStyle: SHAPES[Math.floor(colour / COLOURS) % SHAPES.length],
    },
  }[mark];
  return { label: name, data: points, borderColor: solid, backgroundColor: solid, ...look };
}

function axis({ title, labels, log, min, max }, colours, stacked) {
  const isRound = (value) => /^[13]e/.test(value.toExponential());
  const callback = (value) => (log && !isRound(value) ? null : TICK.format(value));
  return {
    type: labels ? "category" : log ? "logarithmic" : "linear",
    ...(labels && { labels, offset: true }),
    min,
    max,
    stacked,
    title: { display: Boolean(title), text: title },
    border: { display: false },
    grid: { display: !labels, color: colours.line, drawTicks: false },
    ticks: {
      maxRotation: 0,
      padding: 6,
      autoSkipPadding: 20,
      maxTicksLimit: log ? 30 : 7,
      includeBounds: max === undefined,
      ...(!labels && { callback }),
    },
  };
}

function configure({ x, y, series }, colours) {
  const stacked = series.some(({ mark }) => mark === "bar");
  const hasDots = series.some(({ mark }) => mark === "dots");
  const text = (value) => (typeof value === "number" ? NUMBER.format(value) : value);
  return {
    data: { datasets: series.map((one) => dataset(one, colours)) },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: hasDots ? "nearest" : "index", intersect: false },
      scales: { x: axis(x, colours, stacked), y: axis(y, colours, stacked) },
      plugins: {
        legend: {
          display: series.length > 1,
          position: "bottom",
          labels: { usePointStyle: true, boxHeight: 7 },
        },
        tooltip: {
          displayColors: stacked,
          callbacks: {
            title: ([{ raw }]) => raw.note ?? text(raw.x),
            label: ({ raw, dataset }) =>
              `${dataset.label}: ${text(raw.y)}${hasDots ? ` at ${text(raw.x)}` : ""}`,
          },
        },
      },
    },
  };
}

export function drawCharts({ anew = false } = {}) {
  if (!window.Chart) return;
  for (const chart of Object.values(Chart.instances)) {
    if (anew || !chart.canvas.isConnected) chart.destroy();
  }
  const series = Array.from({ length: COLOURS }, (_, n) => colourOf(`series-${n}`));
  const colours = { ink: colourOf("ink"), line: colourOf("line"), series };
  Chart.defaults.color = colourOf("muted");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  for (const canvas of document.querySelectorAll("canvas[data-chart]")) {
    const [chart, text] = [Chart.getChart(canvas), canvas.dataset.chart];
    if (chart && drawn.get(canvas) === text) continue;
    drawn.set(canvas, text);
    const configuration = configure(JSON.parse(text), colours);
    if (chart) Object.assign(chart, configuration).update();
    else new Chart(canvas, configuration);
  }
}

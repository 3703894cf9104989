// Draws each visible <figure class="chart"> from the JSON inside it. Text goes in by textContent alone.
"use strict";
(() => {
  const drawn = new Map();
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
  const TIME_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800];
  TIME_STEPS.push(...[1, 2, 3, 6, 12, 24, 48, 120, 240, 720, 2400].map((hours) => hours * 3600));
  const DATE_TICKS = [
    [28 * 86400, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
    [86400, "{D} {MMM}", null, null, null, null, null, null, 1],
    [60, "{HH}:{mm}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
    [0.001, "{HH}:{mm}:{ss}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
  ];

  function duration(seconds) {
    const [size, unit, part, partUnit] = seconds < 3600 ? [60, "m", 1, "s"] : [3600, "h", 60, "m"];
    if (seconds < 60) return `${+seconds.toFixed(1)}s`;
    const rest = Math.round((seconds % size) / part);
    return `${Math.floor(seconds / size)}${unit}` + (rest ? ` ${rest}${partUnit}` : "");
  }

  // A canvas cannot read light-dark(), so let an element resolve each colour.
  function palette(element) {
    const colours = {};
    for (const name of ["line", "band", "bad", "warn", "soft", "rule", "card", "other"]) {
      element.style.color = `var(--${name})`;
      colours[name] = getComputedStyle(element).color;
    }
    element.style.color = "";
    return colours;
  }

  // Every run is in view. The band is cut where it would flatten them, as a young pipeline's does.
  function valueRange(plot, data) {
    const [first, last] = plot.series[0].idxs;
    const within = (...series) => series.flatMap((s) => s.slice(first, last + 1)).filter((v) => v !== null);
    const values = within(data.observed, data.expected, data.other);
    if (!values.length) return [0, 1];
    const ceiling = Math.max(...values) * 1.5;
    const edges = within(data.lower, data.upper).map((v) => Math.min(v, ceiling)).sort((a, b) => a - b);
    const widest = Math.floor(edges.length / 40);
    const shown = [...values, ...edges.slice(widest, edges.length - widest)];
    const [low, high] = [Math.min(...shown), Math.max(...shown)];
    const margin = (high - low || high || 1) * 0.1;
    return [low >= 0 || data.unit !== "score" ? Math.max(low - margin, 0) : low - margin, high + margin];
  }

  function drawMarks(plot, data, colours) {
    const { ctx, bbox } = plot;
    const unit = uPlot.pxRatio;
    const floor = bbox.top + bbox.height - 8 * unit; // where a run with no value is marked
    const trace = (x, y, ...points) => points.forEach(([dx, dy], i) =>
      ctx[i ? "lineTo" : "moveTo"](x + dx * unit, y + dy * unit));
    const ring = (x, y, radius) => ctx.arc(x, y, radius * unit, 0, 2 * Math.PI);
    const paint = (stroke, width, shape, { fill, dash = [] } = {}) => {
      ctx.beginPath();
      shape();
      Object.assign(ctx, { strokeStyle: stroke, lineWidth: width * unit, fillStyle: fill ?? "transparent" });
      ctx.setLineDash(dash.map((length) => length * unit));
      ctx.fill();
      ctx.stroke();
    };
    const pole = (x, colour, dash) =>
      paint(colour, 1, () => trace(x, bbox.top, [0, 0], [0, bbox.height / unit]), { dash });
    const shapes = {
      anomalous: (x, y) => paint(colours.card, 1, () => trace(x, y, [0, -7], [6.5, 5], [-6.5, 5], [0, -7]),
        { fill: colours.bad }),
      failed: (x, y) => paint(colours.bad, 2.2, () => {
        trace(x, y, [-4, -4], [4, 4]);
        trace(x, y, [4, -4], [-4, 4]);
      }),
      missing: (x) => {
        pole(x, colours.warn, [3, 4]);
        paint(colours.warn, 1.8, () => ring(x, floor, 4.5), { fill: colours.card });
      },
      stuck: (x, y) => paint(colours.warn, 1.8, () => trace(x, y, [-4, -5], [4, -5], [-4, 5], [4, 5], [-4, -5])),
      level: (x) => {
        pole(x, colours.line, []);
        paint(colours.line, 1, () => trace(x, bbox.top, [0, -5], [5, 0], [0, 5], [-5, 0], [0, -5]),
          { fill: colours.line });
      },
      preview: (x, y) => paint(colours.other, 1.6, () => ctx.rect(x - 8 * unit, y - 8.5 * unit, 16 * unit, 16 * unit)),
    };
    ctx.save();
    for (const [i, kind] of data.marks) {
      if (data.x[i] < plot.scales.x.min || data.x[i] > plot.scales.x.max) continue;
      const y = data.observed[i] === null ? floor : plot.valToPos(data.observed[i], "y", true);
      shapes[kind](plot.valToPos(data.x[i], "x", true), y);
    }
    ctx.restore();
  }

  function draw(figure) {
    const data = JSON.parse(figure.querySelector("script").textContent);
    const [box, readout] = [figure.querySelector(".plot"), figure.querySelector(".readout")];
    const colours = palette(box);
    const clock = new Intl.DateTimeFormat("en-GB", {
      timeZone: data.zone, weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit",
    });
    const describe = (i) => { readout.textContent = `${clock.format(data.x[i] * 1000)} · ${data.notes[i]}`; };
    const axis = {
      stroke: colours.soft, font: `11px ${getComputedStyle(box).fontFamily}`,
      grid: { stroke: colours.rule, width: 1 }, ticks: { show: false },
    };
    const line = (stroke, width, dash) => ({ stroke, width, dash, spanGaps: true, points: { show: false } });
    const timed = data.unit === "duration";
    const plot = new uPlot({
      width: box.clientWidth, height: box.clientHeight, padding: [12, 22, 0, 0],
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), data.zone),
      legend: { show: false },
      cursor: { y: false, points: { show: false } },
      scales: {
        x: { range: (_, low, high) => (data.x[0] < data.x.at(-1) ? [low, high] : [low - 86400, low + 86400]) },
        y: { range: (self) => valueRange(self, data) },
      },
      axes: [
        { ...axis, grid: { show: false }, space: 70, size: 38, values: DATE_TICKS },
        {
          ...axis, size: 58, space: 34, ...(timed && { incrs: TIME_STEPS }),
          values: (_, ticks) => ticks.map((tick) => (timed ? duration(tick) : compact.format(tick))),
        },
      ],
      series: [
        {}, line("transparent", 1), line("transparent", 1),
        line(colours.soft, data.unit === "score" ? 1.5 : 0, [5, 4]), line(colours.other, 1.6, [6, 4]),
        { ...line(colours.line, 1.5), points: { size: 4, space: 9, fill: colours.line } },
      ],
      bands: [{ series: [1, 2], fill: colours.band }],
      hooks: {
        draw: [(self) => drawMarks(self, data, colours)],
        setCursor: [(self) => describe(self.cursor.idx ?? data.focus)],
      },
    }, [data.x, data.upper, data.lower, data.expected, data.other, data.observed], box);
    describe(data.focus);
    box.onkeydown = (event) => {
      const at = plot.cursor.idx ?? data.focus;
      const last = data.x.length - 1;
      const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last }[event.key];
      if (next === undefined) return;
      event.preventDefault();
      plot.setCursor({ left: plot.valToPos(data.x[Math.max(0, Math.min(next, last))], "x"), top: 0 });
    };
    drawn.set(figure, plot);
  }

  function drawAll() {
    drawn.forEach((plot) => plot.destroy());
    drawn.clear();
    document.querySelectorAll("figure.chart").forEach((figure) => figure.clientWidth && draw(figure));
  }

  for (const name of ["load", "hashchange", "resize", "repaint"]) addEventListener(name, drawAll);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
})();

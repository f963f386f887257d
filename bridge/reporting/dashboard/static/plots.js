// Draws the server's figures in the page's colours. Plotly is large, so the rest of the page does not wait for it.

const figures = new Map();
const hidden = new Set(); // the traces that the viewer has switched off
const isTouched = matchMedia("(pointer: coarse)").matches;

// The viewer's zoom lasts for as long as `view` stays the same. A null figure is empty, and an undefined one is on its way.
export function plot(id, figure, view) {
  figures.set(id, { figure, view });
  draw(id);
}

export function redraw() {
  for (const id of figures.keys()) draw(id);
}

function draw(id) {
  const element = document.getElementById(id);
  const { figure, view } = structuredClone(figures.get(id));
  element.classList.toggle("blank", figure === null);
  element.nextElementSibling.replaceChildren(...legend(id, figure?.data ?? []));
  if (!window.Plotly) return;
  if (!figure) return Plotly.purge(element);

  const style = getComputedStyle(document.body);
  const [ink, quiet, card, rule] = ["ink", "quiet", "card", "rule"].map((name) => style.getPropertyValue(`--${name}`));
  for (const trace of figure.data) {
    trace.visible = !hidden.has(keyOf(id, trace));
    if (trace.meta === "ink") trace.line.color = ink;
    if (trace.meta === "outlined") trace.marker.line = { color: ink, width: 1 };
  }
  const layout = {
    ...figure.layout,
    uirevision: view,
    font: { family: style.fontFamily, size: 11.5, color: quiet },
    margin: { l: 4, r: 4, t: 6, b: 4 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hovermode: "x unified",
    hoverlabel: { bgcolor: card, bordercolor: rule, font: { color: ink } },
    showlegend: false,
    dragmode: isTouched ? false : "zoom", // a finger on a chart must still scroll the page
  };
  for (const name of Object.keys(layout).filter((key) => /^[xy]axis/.test(key))) {
    const place = name === "xaxis" ? { spikethickness: -2, spikecolor: quiet } : { side: "right", ticklabelstandoff: 6 };
    Object.assign(layout[name], place, { gridcolor: rule, zeroline: false, automargin: true });
  }
  Plotly.react(element, figure.data, layout, { displayModeBar: false, showTips: false, doubleClick: "autosize" });
}

const keyOf = (id, trace) => `${id} ${trace.legendgroup ?? trace.name}`;

// Plotly's own legend gives each entry the width of the longest, which on a phone takes a third of the chart.
function legend(id, traces) {
  return traces.filter((trace) => trace.showlegend !== false).map((trace) => {
    const [button, swatch, key] = [document.createElement("button"), document.createElement("i"), keyOf(id, trace)];
    swatch.className = trace.marker ? (trace.marker.symbol ?? "circle") : trace.fill ? "area" : "line";
    const colour = trace.marker?.color ?? trace.fillcolor ?? trace.line.color;
    swatch.style.background = trace.meta === "ink" ? "var(--ink)" : colour;
    button.append(swatch, trace.name);
    button.setAttribute("aria-pressed", !hidden.has(key));
    button.addEventListener("click", () => {
      if (!hidden.delete(key)) hidden.add(key);
      draw(id);
    });
    return button;
  });
}

document.getElementById("plotly").addEventListener("load", redraw);

const resized = new ResizeObserver((entries) => {
  for (const { target } of entries) if (target.data) Plotly.Plots.resize(target);
});
for (const element of document.querySelectorAll(".plot")) resized.observe(element);

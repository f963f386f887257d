const dark = matchMedia("(prefers-color-scheme: dark)");
const drawn = new Set();

function draw(element) {
  const style = getComputedStyle(element), colour = name => style.getPropertyValue(name).trim();
  const {data, layout} = plots[element.id];
  const theme = {
    font: {family: style.fontFamily, size: 12, color: colour("--quiet")},
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hoverlabel: {bgcolor: colour("--card"), bordercolor: colour("--edge"), font: {color: colour("--text")}, namelength: -1},
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",  // a finger must be able to scroll past
  };
  drawn.add(element);
  Plotly.react(element, data, {...layout, ...theme}, {responsive: true, displayModeBar: false});
}

// One plot at a time, so that a page of many markets can be read while it draws.
(async () => {
  for (const element of document.querySelectorAll(".plot")) {
    draw(element);
    await new Promise(resolve => setTimeout(resolve));
  }
})();
dark.addEventListener("change", () => drawn.forEach(draw));

// Ties the layers, the controls, the map and the region's panel together.
"use strict";

const PALEST = 0.25;

class Explorer {
  constructor(data) {
    this.data = data;
    for (const layer of data.layers) {
      layer.titles = layer.steps
        ? DAYS.flatMap((day) => HOURS.map((hour) => `${day} ${clock(hour)}`))
        : layer.frames.map(({ title }) => title);
      layer.current = layer.titles.length >= 24 ? 12 : 0;
    }
    const [first] = data.layers;
    const known = first.shapes.filter((_, at) => first.labels[this.frame(first).label[at]] !== "unknown");
    this.map = new CityMap(data, known.length ? known : first.shapes, (point) => this.select(point));
    byId("slider").oninput = ({ target }) => this.showFrame(target.valueAsNumber);
    byId("shade").onchange = () => this.paint();
    byId("base-map").checked = false; // a browser may restore the tick, which is not the user asking
    byId("base-map").onchange = ({ target }) => (this.map.showBaseMap(target.checked), this.paint());
    byId("find").onsubmit = (event) => (event.preventDefault(), this.find(event.target.region));
    byId("find").oninput = ({ target }) => target.setCustomValidity("");
    this.showLayer(0);
  }

  frame(layer) {
    if (!layer.steps) return layer.frames[layer.current];
    const people = layer.shapes.map((_, row) => this.data.places.curves[168 * row + layer.current]);
    const label = people.map((count) => layer.steps.findLastIndex((step) => step <= count) + 1);
    return { title: layer.titles[layer.current], label, confidence: [], isBlank: people[0] === NOT_COVERED };
  }

  showLayer(index) {
    const layer = (this.layer = this.data.layers[index]);
    showButtons(byId("layers"), this.data.layers.map(({ name }) => name), index, (next) => this.showLayer(next));
    byId("about").textContent = layer.about;
    byId("time").hidden = layer.titles.length < 24;
    byId("day-types").hidden = layer.titles.length === 1 || layer.titles.length >= 24;
    byId("shading").hidden = !layer.isMethod;
    Object.assign(byId("slider"), { max: layer.titles.length - 1, value: layer.current });
    this.showFrame(layer.current);
  }

  showFrame(index) {
    const { layer } = this;
    layer.current = index;
    const { title, label, isBlank } = this.frame(layer);
    byId("moment").textContent = title;
    if (!byId("day-types").hidden) showButtons(byId("day-types"), layer.titles, index, (next) => this.showFrame(next));
    const counts = layer.labels.map(() => 0);
    label.forEach((code) => counts[code]++);
    const rows = layer.labels.flatMap((name, code) => {
      const share = `${Math.round((100 * counts[code]) / label.length)}%`;
      return counts[code] ? [tableRow([swatched(layer.colours[code], name), grouped(counts[code]), share])] : [];
    });
    const legend = isBlank ? [tableRow(["The data doesn't cover this hour."])] : [tableRow(["", "regions", "share"], "th"), ...rows];
    byId("legend").replaceChildren(...legend);
    byId("flows").replaceChildren(...(layer.flows ? this.flows(layer.flows.filter((flow) => flow.day_type === title)) : []));
    this.paint();
    if (this.selection) this.describe();
  }

  flows(flows) {
    const types = this.layer.labels.filter((name) => flows.some((flow) => [flow.origin, flow.destination].includes(name)));
    const most = Math.max(...flows.map(({ trips }) => trips));
    const cell = (from, to) => {
      const trips = flows.find((flow) => flow.origin === from && flow.destination === to)?.trips;
      return element("div", { style: `background: rgb(86 180 233 / ${(trips ?? 0) / most})` }, trips ? grouped(trips) : "–");
    };
    const named = (name) => swatched(this.layer.colours[this.layer.labels.indexOf(name)], name.replace("type ", ""));
    const matrix = table(types.map((from) => [named(from), ...types.map((to) => cell(from, to))]), ["", ...types.map(named)]);
    return [element("h4", {}, "Trips from each type (rows) to each"), element("div", { className: "wide" }, matrix)];
  }

  paint() {
    const { label, confidence } = this.frame(this.layer);
    const [isShaded, most] = [byId("shade").checked, byId("base-map").checked ? 0.7 : 1];
    const alpha = (percent) => most * (isShaded && percent >= 0 ? PALEST + ((1 - PALEST) * percent) / 100 : 1);
    this.map.paint(this.layer.shapes, label.map((code) => this.layer.colours[code]), label.map((_, at) => alpha(confidence[at])));
  }

  find(input) {
    const shape = this.data.outlines.ids.indexOf(input.value.trim());
    input.setCustomValidity(shape < 0 ? "No region has that id." : "");
    if (input.reportValidity()) this.select(this.map.middle(shape), shape);
  }

  // Layers may be made of different shapes, so the selection is every shape at a point.
  select(point, named) {
    const shapes = [...this.data.outlines.ids.keys()].filter((shape) => this.map.holds(shape, point));
    this.selection = named === undefined ? shapes : [named, ...shapes];
    byId("region").hidden = !this.selection.length;
    this.panel ??= new RegionPanel(this.data);
    this.panel.showPlace(this.position(this.data.places.shapes ?? []));
    this.describe();
  }

  position(shapes) {
    return this.selection.map((shape) => shapes.indexOf(shape)).find((at) => at >= 0) ?? -1;
  }

  describe() {
    const verdicts = this.data.layers.flatMap((layer) => {
      const [at, { title, label, confidence }] = [this.position(layer.shapes), this.frame(layer)];
      const isWorthSaying = at >= 0 && (layer.isMethod || layer.remarks?.[at]);
      return isWorthSaying ? [{ layer, at, title, label: label[at], confidence: confidence[at] }] : [];
    });
    const shape = this.layer.shapes[this.position(this.layer.shapes)] ?? this.selection[0];
    this.map.mark(shape === undefined ? [] : [shape]);
    this.panel.showVerdicts(this.data.outlines.ids[shape], verdicts);
  }
}

var explorer;
(async () => {
  Bokeh.set_log_level("error");
  const packed = atob(byId("data").textContent);
  const bytes = new Uint8Array(packed.length).map((_, index) => packed.charCodeAt(index));
  const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  explorer = new Explorer(await new Response(text).json());
  const view = await explorer.map.shown;
  while (!view.has_finished()) await new Promise(requestAnimationFrame);
  document.body.dataset.readyMs = Math.round(performance.now());
})();

// The panel about one region.
"use strict";

const DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const WORKING_INKS = ["#9ECAE1", "#6BAED6", "#3182BD", "#08519C", "#08264F", "#6A51A3", "#3F007D"];
const WEEKEND_INKS = ["#E69F00", "#D55E00", "#8C2D04"];
const HOURS = [...Array(24).keys()];
const [WITHHELD, NOT_COVERED] = [-1, -2];
const percent = (value) => (value === 100 ? ">99%" : value >= 0 ? `${value}%` : "");
const clock = (hour) => `${String(hour).padStart(2, "0")}:00`;

class DailyCurves {
  constructor(id, title, names, inks) {
    Object.assign(this, { holder: byId(id), names, inks });
    this.holder.querySelector("h4").textContent = title;
    this.source = new Bokeh.ColumnDataSource({ data: { xs: [], ys: [], ink: [] } });
    const plot = Bokeh.Plotting.figure({ x_range: [0, 24], tools: [], toolbar_location: null, sizing_mode: "stretch_both" });
    plot.multi_line({ field: "xs" }, { field: "ys" }, { source: this.source, line_color: { field: "ink" }, line_width: 1.8 });
    plot.line([0, 24], [0, 0], { line_color: "#888888" });
    plot.xaxis.ticker = plot.xgrid.ticker = new Bokeh.FixedTicker({ ticks: [0, 6, 12, 18, 24] });
    plot.axis.minor_tick_line_color = plot.axis.axis_line_color = plot.outline_line_color = null;
    Object.assign(plot, { min_border_right: 10 }).left[0].ticker.desired_num_ticks = 4;
    Bokeh.Plotting.show(plot, this.holder.querySelector(".plot"));
  }

  // A curve is 24 numbers, with text in place of each that is not shown.
  show(curves, otherwise) {
    const ys = curves.map((curve) => curve.map((value) => (typeof value === "number" ? value : NaN)));
    const isEmpty = ys.flat().every(Number.isNaN);
    this.source.data = { xs: ys.map(() => HOURS.map((hour) => hour + 0.5)), ys, ink: this.inks };
    const rows = HOURS.map((hour) => [clock(hour), ...curves.map((curve) => curve[hour])]);
    const numbers = element("details", {}, element("summary", {}, "Numbers"), table(rows, ["", ...this.names]));
    const key = [...this.names.map((name, index) => swatched(this.inks[index], name)), numbers];
    this.holder.querySelector(".plot").hidden = isEmpty;
    this.holder.querySelector(".key").replaceChildren(...(isEmpty ? [otherwise] : key));
  }
}

class RegionPanel {
  constructor({ places, minCount }) {
    Object.assign(this, { places, minCount });
    const title = places.countsPeople ? `People present by hour, to the nearest ${minCount}` : "Trip ends by hour, in % of those shown";
    const [working, weekend] = [[...WORKING_INKS], [...WEEKEND_INKS]];
    const inks = DAYS.map((_, day) => (places.weekend?.includes(day) ? weekend : working).shift());
    this.curves = new DailyCurves("curves", title, DAYS, inks);
    const days = ["Working days", "Weekends"];
    this.net = new DailyCurves("net", "Arrivals less departures, in % of the trip ends shown", days, ["#08519C", "#E69F00"]);
  }

  count(value) {
    return value === null || value === WITHHELD ? `under ${this.minCount}` : grouped(value);
  }

  // A verdict is a layer, the region's position in it, and what the layer's current frame says there.
  showVerdicts(id, verdicts) {
    const rows = verdicts.map(({ layer, at, title, label, confidence }) => [
      [layer.name, title].join(" "),
      swatched(layer.colours[label], [layer.labels[label], layer.remarks?.[at]].filter(Boolean).join(": ")),
      percent(confidence),
    ]);
    const reasons = verdicts.filter(({ layer }) => layer.reasons).flatMap((verdict) => this.reasons(verdict));
    const parts = [element("h3", {}, `Region ${id}`), table(rows), ...reasons];
    byId("verdicts").replaceChildren(...parts);
  }

  reasons({ layer, at }) {
    const ink = (name) => layer.colours[layer.labels.indexOf(name)];
    const chances = Object.entries(layer.chances).filter(([, percents]) => percents[at] >= 0);
    const parts = [
      element("h4", {}, `Why ${layer.name} says so`),
      table(chances.map(([name, percents]) => [name, bar(percents[at] / 100, ink(name)), percent(percents[at])])),
      element("ul", {}, ...layer.reasons[at].split("; ").filter(Boolean).map((reason) => element("li", {}, reason))),
    ];
    if (layer.notes[at] && layer.notes[at] !== layer.reasons[at]) parts.push(element("p", {}, `Note: ${layer.notes[at]}.`));
    const shares = Object.entries(layer.shares).filter(([, percents]) => percents[at] >= 0);
    if (shares.length) parts.push(element("p", {}, `Estimated shares of use: ${shares.map(([name, percents]) => `${name} ${percent(percents[at])}`).join(", ")}.`));
    if (layer.given[at]) parts.push(element("p", {}, `Its given label is ${layer.given[at]}.`));
    const zone = layer.zoneFacts?.[layer.zones[at]];
    if (zone) {
      const people = `, with ${this.count(zone.residents)} residents and ${this.count(zone.workers)} workers`;
      parts.push(element("p", {}, `Its zone covers ${zone.km2.toFixed(2)} km²${this.places.crowds ? people : ""}.`));
    }
    return parts;
  }

  showPlace(row) {
    const { curves, countsPeople, crowds, crowdNames, net, pois } = row < 0 ? {} : this.places;
    const few = `Withheld: under ${this.minCount} people, or mostly one.`;
    const days = (values, count) =>
      [...Array(count).keys()].map((day) => values.slice((row * count + day) * 24, (row * count + day + 1) * 24));
    for (const [id, there] of Object.entries({ curves, crowds, net, pois })) byId(id).hidden = !there;
    if (curves) {
      const shown = (value) =>
        value === NOT_COVERED ? "–" : value === WITHHELD ? (countsPeople ? `<${this.minCount}` : "–") : countsPeople ? value : value / 10;
      this.curves.show(days(curves, 7).map((curve) => curve.map(shown)), few);
    }
    if (net) this.net.show(days(net, 2).map((curve) => curve.map((value) => (value === null ? "–" : value / 10))), few);
    if (crowds) {
      const counts = crowds.slice(row * crowdNames.length, (row + 1) * crowdNames.length);
      this.showBars("crowds", "Each crowd at its busiest hour", crowdNames, counts);
    }
    if (pois) {
      const own = pois.row.flatMap((owner, index) => (owner === row ? [index] : []));
      this.showBars("pois", "POIs", ...[pois.category, pois.count].map((column) => own.map((index) => column[index])));
      byId("pois").hidden = !own.length;
    }
  }

  showBars(id, title, names, counts) {
    const most = Math.max(1, ...counts);
    const rows = names.map((name, index) => [name, counts[index] > 0 ? bar(counts[index] / most) : "", this.count(counts[index])]);
    byId(id).replaceChildren(element("h4", {}, title), table(rows));
  }
}

// The map itself. Positions are in Web Mercator.
"use strict";

const EARTH_RADIUS_M = 6378137;
const PEN = document.createElement("canvas").getContext("2d");

const extent = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];

function unpackShapes({ unit, x, y, rings, parts, shapes }) {
  const split = (items, starts) => starts.slice(1).map((end, index) => items.slice(starts[index], end));
  const nested = (steps) => {
    let sum = 0;
    const positions = steps.map((step) => (sum += step) * unit);
    return split(split(split(positions, rings), parts), shapes);
  };
  return { xs: nested(x), ys: nested(y) };
}

class CityMap {
  constructor(data, framed, onTap) {
    Object.assign(this, unpackShapes(data.outlines));
    const { Plotting, ColumnDataSource, DataRange1d, Range1d } = Bokeh;
    const [xs, ys] = [this.xs, this.ys].map((axis) => extent(framed.map((shape) => axis[shape]).flat(3)));
    const zoom = new Bokeh.WheelZoomTool({ zoom_on_axis: false, visible: false });
    const plot = (this.plot = Plotting.figure({
      tools: [new Bokeh.PanTool({ visible: false }), zoom, "zoom_in", "zoom_out", "reset"],
      active_scroll: zoom,
      x_range: new DataRange1d({ range_padding: 0.06 }),
      y_range: new DataRange1d({ range_padding: 0.06 }),
      x_axis_type: null,
      y_axis_type: null,
      match_aspect: true,
      sizing_mode: "stretch_both",
      min_border: 0,
      outline_line_color: null,
    }));
    plot.toolbar.logo = null;
    const corners = plot.scatter(xs, ys, { alpha: 0 });
    plot.x_range.renderers = plot.y_range.renderers = [corners];

    const polygons = { xs: { field: "xs" }, ys: { field: "ys" } };
    this.regions = new ColumnDataSource({ data: { xs: [], ys: [], colour: [], alpha: [] } });
    this.chosen = new ColumnDataSource({ data: { xs: [], ys: [] } });
    const fill = { fill_color: { field: "colour" }, fill_alpha: { field: "alpha" } };
    const edges = { line_color: framed.length < 5000 ? "white" : null, line_width: 0.5 };
    plot.multi_polygons({ ...polygons, ...fill, ...edges, source: this.regions });
    plot.multi_polygons({ ...polygons, source: this.chosen, fill_color: null, line_color: "black", line_width: 2.5 });

    // Mercator's metres are too long by the cosine of the latitude, so the bar gets a range of true ones.
    const range = new Range1d();
    const { x_range, y_range } = plot;
    const measure = () => {
      range.end = (x_range.end - x_range.start) / Math.cosh((y_range.start + y_range.end) / 2 / EARTH_RADIUS_M) || 1;
    };
    [x_range, y_range].forEach((axis) => axis.change.connect(measure));
    const look = { bar_length: 0.1, bar_line_width: 2, border_line_color: null, background_fill_alpha: 0.8 };
    plot.add_layout(new Bokeh.ScaleBar({ range, unit: "m", location: "bottom_left", ...look }));

    this.tiles = new Bokeh.WMTSTileSource({ url: data.base_map, max_zoom: 19 });
    this.tiles.attribution = element("span", {}, data.base_map_credit).innerHTML;
    plot.js_event_callbacks = { tap: [{ execute: ({ x, y }) => onTap([x, y]) }] };
    this.shown = Plotting.show(plot, "#map");
  }

  paint(shapes, colour, alpha) {
    this.regions.data = { ...this.outlines(shapes), colour, alpha };
  }

  mark(shapes) {
    this.chosen.data = this.outlines(shapes);
  }

  outlines(shapes) {
    return { xs: shapes.map((shape) => this.xs[shape]), ys: shapes.map((shape) => this.ys[shape]) };
  }

  showBaseMap(wanted) {
    const own = this.plot.renderers.filter((renderer) => !(renderer instanceof Bokeh.TileRenderer));
    this.plot.renderers = wanted ? [new Bokeh.TileRenderer({ tile_source: this.tiles }), ...own] : own;
  }

  holds(shape, [x, y]) {
    const [xs, ys] = [this.xs[shape].flat(), this.ys[shape].flat()];
    const [west, east] = extent(xs.flat());
    if (x < west || x > east) return false;
    const rings = xs.map((ring, at) => `M${ring.map((east, index) => `${east - x},${ys[at][index] - y}`).join("L")}Z`);
    return PEN.isPointInPath(new Path2D(rings.join("")), 0, 0, "evenodd");
  }

  middle(shape) {
    return [this.xs, this.ys].map((axis) => extent(axis[shape].flat(2))).map(([low, high]) => (low + high) / 2);
  }
}

# The set-up of the AttSTFN paper: DiDi GAIA's two Chengdu files as distributed, neither with a header.
# See docs/attstfn.md.
timezone: Asia/Shanghai
output: out/chengdu
regions:
  path: hexagon_grid_table.csv
  header: [hex, lon1, lat1, lon2, lat2, lon3, lat3, lon4, lat4, lon5, lat5, lon6, lat6]
  id: hex
  # crs: gcj02                   # if your copy's corners are in China's offset system and the labels are polygons
inputs:
  transfers: {path: idle_transition_probability, header: [hour, origin, destination, rate]}
  labels: {path: labels.csv, columns: {region: hex, label: use}}  # your own: GAIA has none
# attstfn: {forms: [rows]}       # the paper's form, with its split by row beside the spatial one

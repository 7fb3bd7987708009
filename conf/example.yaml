timezone: Asia/Shanghai
output: out/beijing
regions: {grid_m: 250}           # or {h3: 9}, {towers: true}, {path: zones.shp, id: TAZ}
boundary: city.geojson
inputs:
  signalling:
    path: records/*.csv.gz
    columns: {user: imsi, time: ts, tower: [lac, ci]}
  towers: {path: towers.xlsx, crs: gcj02, columns: {tower: [lac, ci]}}
  labels: {path: plan.gpkg, columns: {label: use}}
label_map:                       # the codes of GB 50137
  residential: [R1, R2, R3]
  work: [A1, B2, M1, M2, M3, W1]
  other: [A2, A4, B1, B3, G1, G3]

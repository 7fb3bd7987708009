# Paths start at the manhattan folder of the public data: NYC Open Data, as prepared by the authors of MGFN, HREP and HAFusion.
timezone: America/New_York
regions: {path: regions.geojson, id: region_id}
inputs:
  trips: {path: od.csv}
  pois: {path: pois.csv}
  attributes: {path: landuse.csv}
  labels: {path: regions.geojson, columns: {region: region_id, label: district}}
embedding: {types: 12}  # as many as there are districts, like the published figures

# Paths start at the san-francisco folder of the public data.
# Taxis: Cabspotting (Exploratorium); Piorkowski, Sarafijanovic-Djukic and Grossglauser 2009.
# Zones: SFCTA. Labels: a rule on the jobs and households of SF Planning's Land Use Allocation 2017.
timezone: America/Los_Angeles
regions: {path: zones/zones.shp, id: TAZ}
inputs:
  taxis: {path: cabs/, header: [lat, lon, occupied, time], columns: {vehicle: $file}}
  labels: {path: landuse.csv, columns: {region: TAZ, label: use3}}
scoring: {min_events: 50}

# The set-up of the DPMM paper: activity types of tower sites, with no labels. See docs/dpmm.md.
timezone: Asia/Shanghai
output: out/sanya
regions: {towers: true}          # antennas at one position are one site
inputs:
  signalling:
    path: records/*.csv.gz
    columns: {user: imsi, time: ts, tower: [lac, ci]}
  towers: {path: towers.csv, columns: {tower: [lac, ci]}}
stays: {min_minutes: 20}
dpmm: {alpha: 0.01, beta: 0.01}  # leave these out for the sweep

"""Time-varying functional zones from visits to POIs (刘俊岭 et al. 2022)."""

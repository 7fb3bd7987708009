"""AttSTFN: land use from the transfers of empty taxis. See docs/attstfn.md."""

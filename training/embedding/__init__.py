"""The heterogeneity-aware embedding (段晓旗 et al., 居民出行异质性与城市活动结构, 测绘学报 2023(1))."""

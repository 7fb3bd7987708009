"""DPMM: 陈仲, 基于狄利克雷过程混合模型的城市活动聚类方法研究. See docs/dpmm.md."""

"""UFAI: 凌鹏 et al., 基于人群出行行为轨迹的城市功能区识别, 计算机工程 2022(7). See docs/ufai.md."""

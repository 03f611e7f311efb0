"""The published models that came after SPL: siMLPe, LearnTrajDep, HisRepItself and the ST-Transformer."""

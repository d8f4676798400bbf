"""Reading Stable-Baselines3's files and models, without running their code."""

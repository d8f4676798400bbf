"""Off-policy evaluation of Stable-Baselines3 policies with WIS-LSTD(λ)."""

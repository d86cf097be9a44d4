"""Clips, their files, and how loud a perturbation of them is."""

"""Choosing a plan and a runner for a batch, and taking the batch through them."""

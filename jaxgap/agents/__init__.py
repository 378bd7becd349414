"""Learners, each written once, and the methods built on them."""

from jaxgap.agents.method import Batch, Method, View, Views, weak_views

__all__ = ["Batch", "Method", "View", "Views", "weak_views"]

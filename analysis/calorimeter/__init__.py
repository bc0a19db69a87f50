"""Clustering of calorimeter hits: DBSCAN, the seeded cone, and a study of both under pile-up."""

from analysis.calorimeter.clustering import cone, core_points, dbscan
from analysis.calorimeter.hits import Clusters, Hits, measure_clusters
from analysis.calorimeter.showers import simulate_showers

__all__ = ["Clusters", "Hits", "cone", "core_points", "dbscan", "measure_clusters", "simulate_showers"]
